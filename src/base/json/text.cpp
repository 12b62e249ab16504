#include "base/json/text.h"

#include <algorithm>
#include <cmath>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/format.h>

namespace inspan::json {
namespace bj = boost::json;
namespace {

// A JSON printer. Boost.JSON's own cannot indent, and writes 1.5 as 1.5E0, so only the escaping of strings is left to
// Boost.
class Writer {
 public:
  explicit Writer(bool indent) : indent_(indent) {}

  void write(const bj::value& value) {
    if (const auto* object = value.if_object()) {
      each(*object, '{', '}', [this](const bj::key_value_pair& member) {
        append_string(text, member.key());
        text += indent_ ? ": " : ":";
        write(member.value());
      });
    } else if (const auto* array = value.if_array()) {
      each(*array, '[', ']', [this](const bj::value& element) { write(element); });
    } else if (const auto* number = value.if_double()) {
      append_number(text, *number);
    } else if (const auto* whole = value.if_int64()) {
      text += fmt::format_int(*whole).c_str();
    } else if (const auto* string = value.if_string()) {
      append_string(text, *string);
    } else {
      text += bj::serialize(value);
    }
  }

  std::string text;

 private:
  template <class Container, class WriteOne>
  void each(const Container& container, char open, char close, WriteOne write_one) {
    text += open;
    ++depth_;
    for (auto item = container.begin(); item != container.end(); ++item) {
      if (item != container.begin()) text += ',';
      new_line();
      write_one(*item);
    }
    --depth_;
    if (!container.empty()) new_line();
    text += close;
  }

  void new_line() {
    if (indent_) text.append("\n").append(2 * depth_, ' ');
  }

  bool indent_;
  std::size_t depth_ = 0;
};

std::string written(const bj::value& value, bool indent) {
  Writer writer(indent);
  writer.write(value);
  return std::move(writer.text);
}

}  // namespace

Result<bj::value> parse(std::string_view text, bj::storage_ptr memory) {
  bj::parse_options options;
  options.max_depth = kMaxDepth;
  options.allow_invalid_utf8 = true;
  bj::error_code code;
  bj::value value = bj::parse(text, code, std::move(memory), options);
  if (code == bj::error::too_deep) return fail(ErrorKind::invalid, "the JSON is nested more than {} deep", kMaxDepth);
  if (code) return fail(ErrorKind::invalid, "not valid JSON: {}", code.message());
  return value;
}

std::string text_at(const boost::json::value& value, std::string_view pointer) {
  boost::json::error_code missing;
  const boost::json::value* found = value.find_pointer(pointer, missing);
  return found != nullptr && found->is_string() ? std::string(found->get_string()) : "";
}

void append_string(std::string& text, std::string_view bytes) {
  const auto is_plain = [](unsigned char byte) { return byte >= ' ' && byte != '"' && byte != '\\'; };
  if (!std::ranges::all_of(bytes, is_plain)) return void(text += bj::serialize(bj::string_view(bytes)));
  text += '"';
  text += bytes;
  text += '"';
}

void append_number(std::string& text, double number) {
  text += std::isfinite(number) ? fmt::format("{}", number) : "null";
}

std::string compact(const bj::value& value) {
  return written(value, false);
}

std::string indented(const bj::value& value) {
  return written(value, true);
}

}  // namespace inspan::json
