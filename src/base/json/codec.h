// Described types to and from JSON. One source file of the folder that owns a type instantiates these for it, with
// INSPAN_JSON from base/json/codec_impl.h, so that no other file pays for compiling them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/types/result.h"

namespace boost::json {
class value;
}

namespace inspan::json {

// Programs of different versions skip what they do not know. What a person wrote is never skipped.
enum class UnknownKeys : std::uint8_t { skip, refuse };

// An absent key leaves the field's default, and an error names the field.
template <class T>
struct Codec {
  static boost::json::value to_value(const T& item);
  static Result<T> from_value(const boost::json::value& value, UnknownKeys unknown);
  static std::string encode(const T& item);
  static Result<T> decode(std::string_view text, UnknownKeys unknown);
  static boost::json::value schema();
};

template <class T>
std::string encode(const T& item) {
  return Codec<T>::encode(item);
}

template <class T>
Result<T> decode(std::string_view text, UnknownKeys unknown = UnknownKeys::skip) {
  return Codec<T>::decode(text, unknown);
}

}  // namespace inspan::json
