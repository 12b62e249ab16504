#include "base/json/codec_impl.h"

#include <algorithm>

#include <boost/core/demangle.hpp>
#include <fmt/format.h>

#include "base/text/text.h"

namespace inspan::json {

void WriteContext::field(std::string_view name) {
  text += '"';
  text.append(name).append("\":");
}

void WriteContext::key(std::string_view name) {
  append_string(text, name);
  text += ':';
}

void WriteContext::close(char bracket) {
  if (text.back() == ',') text.pop_back();
  text += bracket;
}

bool ReadContext::expected(std::string_view what) {
  problem = fmt::format("expected {}", what);
  return false;
}

bool ReadContext::within(std::string_view key) {
  path = printable(key.substr(0, 100)) + (path.empty() ? "" : ".") + path;
  return false;
}

Error ReadContext::error() const {
  return {ErrorKind::invalid, path.empty() ? problem : path + ": " + problem};
}

bj::value schema_of_type(std::string_view type) {
  bj::object described;
  described["type"] = type;
  return described;
}

bj::value named_schema(std::string_view type, const std::type_info& source) {
  bj::value described = schema_of_type(type);
  std::string name = boost::core::demangle(source.name());
  if (name.find('<') != std::string::npos) return described;
  // Only namespaces are in lower case, so a nested type keeps its owner's name: inspan::Token::Kind becomes TokenKind.
  name.erase(name.begin(), std::ranges::find_if(name, [](char letter) { return letter >= 'A' && letter <= 'Z'; }));
  std::erase(name, ':');
  described.get_object()["x-name"] = name;
  return described;
}

// Keys mostly arrive in the order of the fields, so each search starts after the previous match.
bool read_fields(const bj::value& value, std::span<const FieldReader> fields, void* owner, ReadContext& context) {
  if (!value.is_object()) return context.expected("an object");
  auto next = fields.begin();
  for (const bj::key_value_pair& member : value.get_object()) {
    const std::string_view key = member.key();
    auto field = std::ranges::find(next, fields.end(), key, &FieldReader::name);
    if (field == fields.end()) field = std::ranges::find(fields, key, &FieldReader::name);
    if (field != fields.end()) {
      next = field + 1;
      if (!field->read(member.value(), owner, context)) return context.within(key);
    } else if (context.unknown == UnknownKeys::refuse) {
      std::vector<std::string> names;
      for (const FieldReader& known : fields) names.emplace_back(known.name);
      const auto meant = closest_match(key, names);
      context.problem = meant ? fmt::format("unknown key; did you mean {}?", *meant) : "unknown key";
      return context.within(key);
    }
  }
  return true;
}

bool Mapping<bool>::read(const bj::value& value, bool& item, ReadContext& context) {
  if (!value.is_bool()) return context.expected("true or false");
  item = value.get_bool();
  return true;
}

void Mapping<std::int64_t>::write(std::int64_t item, WriteContext& out) {
  const fmt::format_int digits(item);
  out.text.append(digits.data(), digits.size());
}

bool Mapping<std::int64_t>::read(const bj::value& value, std::int64_t& item, ReadContext& context) {
  if (!value.is_int64()) return context.expected("a whole number");
  item = value.get_int64();
  return true;
}

bool Mapping<int>::read(const bj::value& value, int& item, ReadContext& context) {
  if (!value.is_int64() || !std::in_range<int>(value.get_int64())) return context.expected("a small whole number");
  item = static_cast<int>(value.get_int64());
  return true;
}

bool Mapping<double>::read(const bj::value& value, double& item, ReadContext& context) {
  if (!value.is_number()) return context.expected("a number");
  item = value.to_number<double>();
  return true;
}

bool Mapping<std::string>::read(const bj::value& value, std::string& item, ReadContext& context) {
  if (!value.is_string()) return context.expected("a string");
  item = value.get_string();
  return true;
}

bool Mapping<Time>::read(const bj::value& value, Time& item, ReadContext& context) {
  const auto time = value.is_string() ? parse_time(std::string(value.get_string())) : std::nullopt;
  if (!time) return context.expected("a time such as 2026-01-31T12:00:00Z");
  item = *time;
  return true;
}

bj::value Mapping<Time>::schema() {
  bj::value described = schema_of_type("string");
  described.get_object()["format"] = "date-time";
  return described;
}

bool Mapping<Duration>::read(const bj::value& value, Duration& item, ReadContext& context) {
  if (!value.is_int64()) return context.expected("a number of milliseconds");
  item = Duration(value.get_int64());
  return true;
}

}  // namespace inspan::json
