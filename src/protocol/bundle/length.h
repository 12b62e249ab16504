// Encodes lengths and offsets as four big-endian bytes.
#pragma once

#include <string>
#include <string_view>

#include <boost/endian/conversion.hpp>

#include "base/types/result.h"

namespace inspan::bundle {

inline constexpr std::size_t kLengthSize = 4;

inline std::string encode_length(std::size_t length) {
  std::string bytes(kLengthSize, '\0');
  boost::endian::store_big_u32(reinterpret_cast<unsigned char*>(bytes.data()), length);
  return bytes;
}

// Decodes the length at the start of `bytes`, which must be long enough.
inline std::size_t decode_length(std::string_view bytes) {
  invariant(bytes.size() >= kLengthSize, "a length is whole");
  return boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(bytes.data()));
}

}  // namespace inspan::bundle
