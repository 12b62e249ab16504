#include "protocol/bundle/batch.h"

#include "base/os/digest.h"
#include "protocol/bundle/length.h"

namespace inspan::bundle {

std::vector<std::string> hashes_of(const std::vector<ChunkRef>& refs) {
  std::vector<std::string> hashes;
  hashes.reserve(refs.size());
  for (const ChunkRef& ref : refs) hashes.push_back(ref.hash);
  return hashes;
}

bool BatchBudget::take(Bytes size) {
  if (chunks_ == kMaxBatchChunks || size_ + size > kMaxBatchBytes) return false;
  size_ += size;
  ++chunks_;
  return true;
}

std::string encode(const Batch& batch) {
  std::string bytes;
  for (const auto& [hash, content] : batch) bytes.append(hash).append(encode_length(content.size())).append(content);
  return bytes;
}

Result<Batch> decode_batch(std::string_view bytes) {
  constexpr std::size_t kHead = kHashLength + kLengthSize;
  Batch batch;
  BatchBudget budget;
  while (!bytes.empty()) {
    if (bytes.size() < kHead || bytes.size() - kHead < decode_length(bytes.substr(kHashLength))) {
      return fail(ErrorKind::invalid, "a chunk is cut short");
    }
    const std::string_view hash = bytes.substr(0, kHashLength);
    const std::string_view content = bytes.substr(kHead, decode_length(bytes.substr(kHashLength)));
    if (const Bytes size{std::ssize(content)}; size > kChunkSize || !budget.take(size)) {
      return fail(ErrorKind::too_large, "the limits are {} for a chunk, and {} and {} chunks at a time",
                  to_text(kChunkSize), to_text(kMaxBatchBytes), kMaxBatchChunks);
    }
    if (os::sha256_hex(content) != hash) return fail(ErrorKind::invalid, "a chunk does not match its hash");
    batch.emplace(hash, content);
    bytes.remove_prefix(kHead + content.size());
  }
  return batch;
}

}  // namespace inspan::bundle
