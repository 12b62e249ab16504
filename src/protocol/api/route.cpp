#include "protocol/api/route.h"

#include <algorithm>
#include <ranges>

#include "base/json/text.h"

namespace inspan::api {
namespace bj = boost::json;
namespace {

std::vector<std::string_view> segments_of(std::string_view path) {
  std::vector<std::string_view> segments;
  for (const auto part : std::views::split(path.substr(1), '/')) segments.emplace_back(part.begin(), part.end());
  return segments;
}

std::optional<std::string> parameter_in(std::string_view segment) {
  if (!segment.starts_with('{')) return std::nullopt;
  return std::string(segment.substr(1, segment.size() - 2));
}

bool is_text(const bj::value& schema) {
  const bj::value* choices = schema.get_object().if_contains("anyOf");
  return (choices == nullptr ? schema : choices->at(0)).at("type") == "string";
}

}  // namespace

std::optional<Arguments> match_path(const RouteInfo& route, const net::Target& target) {
  const std::ptrdiff_t depth = route.path == "/" ? 0 : std::ranges::count(route.path, '/');
  if (depth != std::ssize(target.path)) return std::nullopt;
  const std::vector<std::string_view> pattern = segments_of(route.path);
  Arguments arguments;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    if (const auto name = parameter_in(pattern[i])) {
      arguments[*name] = target.path[i];
    } else if (pattern[i] != target.path[i]) {
      return std::nullopt;
    }
  }
  return arguments;
}

std::string arguments_to_json(const Arguments& arguments, bj::value (*schema)()) {
  if (arguments.empty()) return "{}";
  const bj::value described = schema();
  bj::object object;
  for (const auto& [name, text] : arguments) {
    const bj::value* property = described.at("properties").get_object().if_contains(name);
    const bj::value as_text = bj::string_view(text);
    object[name] = property == nullptr || is_text(*property) ? as_text : json::parse(text).value_or(as_text);
  }
  return json::compact(object);
}

net::Target target_of(const RouteInfo& route, std::string_view params_json) {
  net::Target target;
  const bj::value params = *json::parse(params_json);
  for (const auto& member : params.get_object()) {
    const bj::value& value = member.value();
    if (value.is_null()) continue;
    target.query[member.key()] = value.is_string() ? std::string(value.get_string()) : json::compact(value);
  }
  for (const std::string_view segment : segments_of(route.path)) {
    const auto name = parameter_in(segment);
    target.path.emplace_back(name ? target.query.extract(*name).mapped() : segment);
  }
  return target;
}

}  // namespace inspan::api
