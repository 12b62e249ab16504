// Converts described types (see base/types/describe.h) to and from JSON. One source file in the folder that owns a type
// instantiates the codec for it, with INSPAN_JSON from base/json/codec_impl.h, so that no other file pays for compiling
// it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/types/result.h"

namespace boost::json {
class value;
}

namespace inspan::json {

// What decoding does with an unknown key. Messages between programs skip such keys, since versions may differ. Input
// that a person wrote must refuse them.
enum class UnknownKeys : std::uint8_t { skip, refuse };

// The JSON encoder, decoder and JSON Schema of one type. In decoding, an absent key leaves the field's default, and an
// error names the field.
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
