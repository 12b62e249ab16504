// The writing half of yaml.h. It emits JSON values as YAML that any parser reads back the same.
#include <algorithm>
#include <array>

#include <boost/json/value.hpp>
#include <yaml-cpp/binary.h>
#include <yaml-cpp/emitter.h>

#include "base/json/text.h"
#include "base/text/ascii.h"
#include "base/text/encoding.h"
#include "config/schema/yaml.h"

namespace inspan::config {
namespace bj = boost::json;
namespace {

// yaml-cpp's emitter quotes what would be bad syntax, but not what YAML 1.1 takes for a number, a date or a boolean.
bool needs_quotes(const std::string& text) {
  constexpr std::array kKeywords = {"true", "false", "yes", "no", "on", "off", "y", "n", "null"};
  if (text.empty() || (!is_letter(text.front()) && text.front() != '/' && text.front() != '_')) return true;
  if (std::any_of(text.begin(), text.end(), [](char c) { return c < ' ' || c > '~'; })) return true;
  return std::find(kKeywords.begin(), kKeywords.end(), lower_case(text)) != kKeywords.end();
}

void emit_text(YAML::Emitter& out, const std::string& text) {
  if (!is_unicode_text(text)) {
    out << YAML::Binary(reinterpret_cast<const unsigned char*>(text.data()), text.size());
    return;
  }
  if (needs_quotes(text)) out << YAML::DoubleQuoted;
  out << text;
}

// YAML 1.1 reads 1e-05 as text, and 1.0e-05 as a number.
std::string number_text(const bj::value& number) {
  std::string text = json::compact(number);
  if (number.is_double() && contains(text, "e") && !contains(text, ".")) text.insert(text.find('e'), ".0");
  return text;
}

void emit(YAML::Emitter& out, const bj::value& value) {
  if (const auto* object = value.if_object()) {
    // A range reads best on one line.
    const auto is_bound = [](const bj::key_value_pair& member) {
      return (member.key() == "min" || member.key() == "max") && !member.value().is_string();
    };
    if (std::all_of(object->begin(), object->end(), is_bound)) out << YAML::Flow;
    out << YAML::BeginMap;
    for (const bj::key_value_pair& member : *object) {
      emit_text(out, member.key());
      emit(out, member.value());
    }
    out << YAML::EndMap;
  } else if (const auto* array = value.if_array()) {
    if (array->empty() || array->front().is_number()) out << YAML::Flow;
    out << YAML::BeginSeq;
    for (const bj::value& element : *array) emit(out, element);
    out << YAML::EndSeq;
  } else if (const auto* text = value.if_string()) {
    emit_text(out, std::string(*text));
  } else if (value.is_null()) {
    out << YAML::Null;
  } else {
    out << number_text(value);
  }
}

}  // namespace

std::string yaml_text(const bj::value& value) {
  YAML::Emitter out;
  out.SetNullFormat(YAML::LowerNull);
  emit(out, value);
  invariant(out.good(), "every JSON value can be written as YAML");
  return std::string(out.c_str(), out.size()) + "\n";
}

}  // namespace inspan::config
