// Batches: sets of chunks that travel together in one request, and reach a disk together with one flush.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

// These limits let a batch, with its hashes, fit in one request.
inline constexpr Bytes kMaxBatchBytes = kMegabyte * 7;
inline constexpr std::size_t kMaxBatchChunks = 2048;

using Batch = std::map<std::string, std::string>;  // The chunks' contents, by hash.

// A reference to a chunk: its hash, and the largest size that it may have.
struct ChunkRef {
  std::string hash;
  Bytes size;
};

std::vector<std::string> hashes_of(const std::vector<ChunkRef>& refs);

// Tracks how much of one batch's limits has been used.
class BatchBudget {
 public:
  // Counts a chunk and returns true if it fits. Otherwise it counts nothing.
  bool take(Bytes size);

 private:
  Bytes size_;
  std::size_t chunks_ = 0;
};

// Encodes each chunk as its hash, its length in four big-endian bytes, and its content.
std::string encode(const Batch& batch);

// Decodes a batch, and verifies every chunk against its hash.
Result<Batch> decode_batch(std::string_view bytes);

}  // namespace inspan::bundle
