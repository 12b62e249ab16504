#include "protocol/bundle/bundle.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/os/digest.h"
#include "protocol/bundle/chunking.h"

namespace inspan::bundle {
namespace {

constexpr const char* kManifestName = "inspan-manifest-1";
constexpr Bytes kMaxRootBytes = kKilobyte * 2;

tl::unexpected<Error> manifest_too_large() {
  return fail(ErrorKind::too_large, "the list of files is larger than the limit of {}", to_text(kMaxManifestBytes));
}

Result<> check_chunk_count(const Entry& entry) {
  const std::int64_t count = entry.size.value / kChunkSize.value + (entry.size.value % kChunkSize.value == 0 ? 0 : 1);
  const std::int64_t sum = std::accumulate(entry.chunk_sizes.begin(), entry.chunk_sizes.end(), std::int64_t());
  if (entry.chunk_sizes.empty() ? std::ssize(entry.chunks) == count : sum == entry.size.value) return {};
  return fail(ErrorKind::invalid, "the content of {} is not of its stated size", in_quotes(entry.path));
}

Result<std::string_view> chunk_in(const Batch& batch, const std::string& hash) {
  const auto chunk = batch.find(hash);
  if (chunk == batch.end()) return fail(ErrorKind::invalid, "a chunk that was asked for did not come");
  return chunk->second;
}

struct StringSink : Sink {
  Result<> add(const Entry& /*unused*/) override { return {}; }
  Result<> add_content(std::string_view chunk) override {
    bytes += chunk;
    return {};
  }
  std::string bytes;
};

Result<std::string> load_manifest(const std::string& bundle, const Fetch& fetch) {
  if (!is_hash(bundle)) return fail(ErrorKind::invalid, "{} is not the hash of a bundle", in_quotes(bundle));
  INSPAN_TRY(batch, fetch({{bundle, kMaxRootBytes}}));
  INSPAN_TRY(root, chunk_in(batch, bundle));
  INSPAN_TRY(manifest, take_entry(root));
  if (manifest.path != kManifestName || !root.empty()) {
    return fail(ErrorKind::invalid, "the list of files is in a format that this version does not know");
  }
  if (manifest.size > kMaxManifestBytes) return manifest_too_large();
  INSPAN_CHECK(check_chunk_count(manifest));
  StringSink text;
  INSPAN_CHECK(stream_to({manifest}, fetch, text));
  return std::move(text.bytes);
}

// Returns the chunks from this position on, as many as fit in a batch.
std::vector<ChunkRef> next_chunk_refs(const std::vector<Entry>& entries, std::size_t entry, std::size_t chunk) {
  std::vector<ChunkRef> refs;
  BatchBudget budget;
  for (; entry < entries.size(); ++entry, chunk = 0) {
    for (; chunk < entries[entry].chunks.size(); ++chunk) {
      const Bytes size = entries[entry].size_of_chunk(chunk);
      if (!budget.take(size)) return refs;
      refs.push_back({entries[entry].chunks[chunk], size});
    }
  }
  return refs;
}

}  // namespace

Result<> Builder::add(const Entry& entry) {
  INSPAN_CHECK(close_entry());
  INSPAN_CHECK(validator_.add(entry));
  INSPAN_CHECK(tally_.add(entry));
  open_ = entry;
  open_->chunks.clear();
  open_->chunk_sizes.clear();
  stated_size_ = std::exchange(open_->size, {});
  return {};
}

Result<> Builder::add_content(std::string_view chunk) {
  const Bytes size{std::ssize(chunk)};
  if (!open_ || chunk.empty() || open_->size.value % kChunkSize.value != 0 ||
      size > std::min(kChunkSize, stated_size_ - open_->size)) {
    return fail(ErrorKind::invalid, "content came that fits no file");
  }
  open_->size += size;
  if (cuts_ == Cuts::fixed) return add_file_chunk(chunk);
  std::string_view rest = uncut_.append(chunk);
  while (const std::optional<std::size_t> cut = first_cut(rest, stated_size_)) {
    INSPAN_CHECK(add_file_chunk(rest.substr(0, *cut)));
    rest.remove_prefix(*cut);
  }
  uncut_.erase(0, uncut_.size() - rest.size());
  return {};
}

Result<> Builder::add_stored(const Entry& entry) {
  return add(entry).map([&] { replace_last(entry); });
}

void Builder::replace_last(std::optional<Entry> stored) {
  open_ = std::move(stored);
  stated_size_ = {};
  uncut_.clear();
}

Result<> Builder::add_file_chunk(std::string_view chunk) {
  INSPAN_TRY(hash, add_chunk(chunk));
  open_->chunks.push_back(std::move(hash));
  if (cuts_ == Cuts::by_content) open_->chunk_sizes.push_back(chunk.size());
  return {};
}

Result<std::string> Builder::add_chunk(std::string_view chunk) {
  std::string hash = os::sha256_hex(chunk);
  if (batch_.contains(hash)) return hash;
  while (!budget_.take({std::ssize(chunk)})) {
    INSPAN_CHECK(flush_(std::exchange(batch_, {})));
    budget_ = {};
  }
  batch_.emplace(hash, chunk);
  return hash;
}

Result<> Builder::close_entry() {
  if (!uncut_.empty()) INSPAN_CHECK(add_file_chunk(std::exchange(uncut_, {})));
  if (open_) manifest_ += encode(*open_);
  if (std::ssize(manifest_) > kMaxManifestBytes.value) return manifest_too_large();
  return {};
}

Result<std::string> Builder::finish() {
  INSPAN_CHECK(close_entry());
  Entry manifest{.size = {std::ssize(manifest_)}, .path = kManifestName};
  for (std::size_t start = 0; start < manifest_.size(); start += kChunkSize.value) {
    INSPAN_TRY(hash, add_chunk(std::string_view(manifest_).substr(start, kChunkSize.value)));
    manifest.chunks.push_back(std::move(hash));
  }
  INSPAN_TRY(root, add_chunk(encode(manifest)));
  INSPAN_CHECK(flush_(std::exchange(batch_, {})));
  return root;
}

Result<std::vector<Entry>> load(const std::string& bundle, const Fetch& fetch, SizeTally& tally) {
  INSPAN_TRY(manifest, load_manifest(bundle, fetch));
  std::vector<Entry> entries;
  EntryValidator validator;
  for (std::string_view rest = manifest; !rest.empty();) {
    INSPAN_TRY(entry, take_entry(rest));
    INSPAN_CHECK(validator.add(entry));
    INSPAN_CHECK(tally.add(entry));
    INSPAN_CHECK(check_chunk_count(entry));
    entries.push_back(std::move(entry));
  }
  return entries;
}

Result<std::vector<Entry>> load_upload(const std::string& bundle, const Fetch& fetch, SizeTally& tally) {
  INSPAN_TRY(entries, load(bundle, fetch, tally));
  const auto at_top = [](const Entry& entry) { return folder_of(entry.path).empty(); };
  if (std::ranges::count_if(entries, at_top) != 1 || entries.front().kind == Kind::link) {
    return fail(ErrorKind::invalid, "an upload must be one file or one folder");
  }
  return std::move(entries);
}

Result<> stream_to(const std::vector<Entry>& entries, const Fetch& fetch, Sink& sink) {
  Batch batch;
  for (std::size_t at = 0; at < entries.size(); ++at) {
    const Entry& entry = entries[at];
    INSPAN_CHECK(sink.add(entry));
    for (std::size_t index = 0; index < entry.chunks.size(); ++index) {
      if (!batch.contains(entry.chunks[index])) {
        INSPAN_TRY(next, fetch(next_chunk_refs(entries, at, index)));
        batch = std::move(next);
      }
      INSPAN_TRY(chunk, chunk_in(batch, entry.chunks[index]));
      INSPAN_CHECK(check_chunk_size(entry, index, {std::ssize(chunk)}));
      INSPAN_CHECK(sink.add_content(chunk));
    }
  }
  return {};
}

Result<> check_chunk_size(const Entry& entry, std::size_t index, Bytes actual) {
  if (actual == entry.size_of_chunk(index)) return {};
  return fail(ErrorKind::invalid, "the content of {} is not of its stated size", in_quotes(entry.path));
}

}  // namespace inspan::bundle
