#include "protocol/bundle/chunking.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "protocol/bundle/manifest.h"

namespace inspan::bundle {
namespace {

constexpr int kLeastBits = 16;
constexpr int kMostBits = 19;
constexpr std::int64_t kChunksPerFile = 16'384;

// The random numbers of the rolling gear hash, from SplitMix64. Other numbers would cut files elsewhere, so that no new
// chunk would match a stored one.
constexpr std::array<std::uint64_t, 256> kGear = [] {
  std::array<std::uint64_t, 256> table{};
  std::uint64_t state = 0;
  for (std::uint64_t& number : table) {
    number = state += 0x9e3779b97f4a7c15;
    number = (number ^ (number >> 30)) * 0xbf58476d1ce4e5b9;
    number = (number ^ (number >> 27)) * 0x94d049bb133111eb;
    number ^= number >> 31;
  }
  return table;
}();

}  // namespace

std::optional<std::size_t> first_cut(std::string_view content, Bytes file_size) {
  int bits = kLeastBits;
  while (bits < kMostBits && file_size.value > (kChunksPerFile << (bits + 1))) ++bits;
  const std::size_t shortest = std::size_t{1} << bits;
  const std::size_t longest = std::min<std::size_t>(shortest * 16, kChunkSize.value);
  const std::size_t end = std::min(content.size(), longest);
  // The hash's top bits depend on the last 64 bytes alone, which is what lets two versions of a file agree on a cut.
  const std::uint64_t threshold = std::uint64_t{1} << (64 - bits);
  std::uint64_t hash = 0;
  for (std::size_t at = shortest - 64; at < end; ++at) {
    hash = (hash << 1) + kGear[static_cast<unsigned char>(content[at])];
    if (hash < threshold && at >= shortest) return at + 1;
  }
  return end == longest ? std::optional(longest) : std::nullopt;
}

}  // namespace inspan::bundle
