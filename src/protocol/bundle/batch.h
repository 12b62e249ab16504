// Chunks that travel together, in one request, and reach a disk together, with one flush.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/bundle/manifest.h"

namespace inspan::bundle {

// With its hashes, a batch fits in one request.
inline constexpr Bytes kBatchSize = kMegabyte * 7;
inline constexpr std::size_t kBatchChunks = 2048;

using Batch = std::map<std::string, std::string>;  // by hash

// A chunk that someone needs, and the most that it may be.
struct Need {
  std::string hash;
  Bytes size;
};

std::vector<std::string> hashes_of(const std::vector<Need>& needs);

// What is left of one batch.
class Room {
 public:
  // Takes nothing if the chunk does not fit.
  bool take(Bytes size);

 private:
  Bytes size_;
  std::size_t chunks_ = 0;
};

// Each chunk as its hash, its length in four bytes with the highest first, and its content.
std::string encode(const Batch& batch);

// Checks every hash.
Result<Batch> decode_batch(std::string_view bytes);

}  // namespace inspan::bundle
