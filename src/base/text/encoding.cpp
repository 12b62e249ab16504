#include "base/text/encoding.h"

#include <algorithm>

#include <boost/nowide/utf/convert.hpp>

namespace inspan {
namespace utf = boost::nowide::utf;
namespace {

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const unsigned high = static_cast<unsigned char>(bytes[big_endian ? i : i + 1]);
    const unsigned low = static_cast<unsigned char>(bytes[big_endian ? i + 1 : i]);
    units.push_back(static_cast<char16_t>(high << 8U | low));
  }
  return utf::convert_string<char>(units.data(), units.data() + units.size());
}

}  // namespace

Result<std::string> decode_text(std::string_view bytes, std::string_view file) {
  std::string converted;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    converted = from_utf16(bytes, bytes.front() == '\xfe');
    bytes = converted;
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);

  std::string text;
  text.reserve(bytes.size() + 1);
  int line = 1;
  for (const auto* next = bytes.begin(); next != bytes.end();) {
    const auto* const plain_end = std::find_if(next, bytes.end(), [](char c) { return c < ' ' || c > '~'; });
    text.append(next, plain_end);
    next = plain_end;
    if (next == bytes.end()) break;
    const auto* const start = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, bytes.end());
    if (point == utf::illegal || point == utf::incomplete) {
      return fail(ErrorKind::invalid, "{}:{}: this line is not UTF-8; save the file as UTF-8", file, line);
    }
    if (point == '\r' || point == '\n') {
      if (point == '\r' && next != bytes.end() && *next == '\n') ++next;
      text += '\n';
      ++line;
    } else if (point < ' ' && point != '\t') {
      return fail(ErrorKind::invalid, "{}:{}: {} is not allowed here; remove it, or save the file as UTF-8 text", file,
                  line, point == 0 ? "a NUL byte" : fmt::format("the control character \\x{:02x}", point));
    } else {
      text.append(start, next);
    }
  }
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

bool is_unicode_text(std::string_view text) {
  for (const auto* next = text.begin(); next != text.end();) {
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) return false;
    if ((point & 0xfffeU) == 0xfffe || (point >= 0xfdd0 && point <= 0xfdef)) return false;
  }
  return true;
}

}  // namespace inspan
