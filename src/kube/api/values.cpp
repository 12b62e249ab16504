#include "kube/api/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace inspan::kube {
namespace {

std::optional<double> parse_quantity(const Json& value) {
  constexpr auto kSuffixes = std::to_array<std::pair<std::string_view, double>>({{"", 1},
                                                                                 {"n", 1e-9},
                                                                                 {"u", 1e-6},
                                                                                 {"m", 1e-3},
                                                                                 {"k", 1e3},
                                                                                 {"M", 1e6},
                                                                                 {"G", 1e9},
                                                                                 {"T", 1e12},
                                                                                 {"P", 1e15},
                                                                                 {"E", 1e18},
                                                                                 {"Ki", 0x1p10},
                                                                                 {"Mi", 0x1p20},
                                                                                 {"Gi", 0x1p30},
                                                                                 {"Ti", 0x1p40},
                                                                                 {"Pi", 0x1p50},
                                                                                 {"Ei", 0x1p60}});
  const std::string text = value.is_string() ? std::string(value.get_string()) : json::compact(value);
  double number = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto* suffix = std::ranges::find(kSuffixes, std::string_view(end), &std::pair<std::string_view, double>::first);
  if (failure != std::errc() || suffix == kSuffixes.end() || !std::isfinite(number) || number < 0) return std::nullopt;
  return number * suffix->second;
}

}  // namespace

const boost::json::array& array_at(const Json& value, std::string_view pointer) {
  static const boost::json::array none;
  boost::json::error_code unused;
  const Json* found = value.find_pointer(pointer, unused);
  return found != nullptr && found->is_array() ? found->get_array() : none;
}

const boost::json::object& object_at(const Json& value, std::string_view pointer) {
  static const boost::json::object none;
  boost::json::error_code unused;
  const Json* found = value.find_pointer(pointer, unused);
  return found != nullptr && found->is_object() ? found->get_object() : none;
}

std::string text_in(const boost::json::object& texts, std::string_view name) {
  const Json* value = texts.if_contains(name);
  return value == nullptr ? "" : json::text_at(*value, "");
}

std::optional<double> amount_in(const boost::json::object& amounts, std::string_view name) {
  const Json* value = amounts.if_contains(name);
  return value == nullptr ? std::nullopt : parse_quantity(*value);
}

}  // namespace inspan::kube
