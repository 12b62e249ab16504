// The paths of services on the server's own address.
#pragma once

#include <string>
#include <string_view>

#include <fmt/core.h>

namespace inspan::proxy {

inline constexpr std::string_view kServicesPrefix = "/proxy/services/";

// Returns a service's path, with no slash at its end.
inline std::string path_of_service(std::string_view project, std::string_view name) {
  return fmt::format("{}{}/{}", kServicesPrefix, project, name);
}

// Returns whether a request's target is `path` or is below it.
inline bool is_under(std::string_view target, std::string_view path) {
  return target.starts_with(path) &&
         (target.size() == path.size() || std::string_view("/?#").find(target[path.size()]) != std::string_view::npos);
}

}  // namespace inspan::proxy
