#include "server/proxy/scope.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <vector>

#include "base/os/digest.h"
#include "base/text/text.h"
#include "server/proxy/paths.h"
#include "server/proxy/rewrite.h"

namespace inspan::proxy {
namespace {

constexpr std::string_view kTagStart = "~inspan-";

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!equals_ignore_case(text.substr(0, prefix.size()), prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view without_default_port(std::string_view host) {
  return host.ends_with(":80") || host.ends_with(":443") ? host.substr(0, host.rfind(':')) : host;
}

// Returns the URL's path and what follows it, or nothing if the path is relative or the URL has another host.
std::optional<std::string> path_at(std::string_view host, std::string_view address) {
  if (!take_prefix(address, "http://") && !take_prefix(address, "https://") && !take_prefix(address, "//"))
    return address.starts_with('/') ? std::optional<std::string>(address) : std::nullopt;
  const std::string_view named = address.substr(0, address.find_first_of("/?#"));
  if (!equals_ignore_case(without_default_port(named), without_default_port(host))) return std::nullopt;
  address.remove_prefix(named.size());
  return std::string(address.starts_with('/') ? "" : "/").append(address);
}

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

// A cookie, or one of its attributes.
struct Pair {
  std::string_view whole;
  std::string_view name;
  std::string_view value;
};

std::vector<Pair> pairs_in(std::string_view header) {
  std::vector<Pair> pairs;
  for (const auto range : std::views::split(header, ';')) {
    const std::string_view whole = without_spaces({range.begin(), range.end()});
    const std::size_t equals = std::min(whole.find('='), whole.size());
    pairs.push_back({whole, without_spaces(whole.substr(0, equals)),
                     without_spaces(whole.substr(std::min(equals + 1, whole.size())))});
  }
  return pairs;
}

}  // namespace

std::string scoped_location(std::string_view location, std::string_view host, std::string_view scope) {
  std::optional<std::string> path = path_at(host, location);
  if (path && !is_under(*path, scope)) path->insert(0, scope);
  // A browser would read a path that begins with two slashes, or with a slash and a backslash, as another host (an open
  // redirect).
  const bool is_plain = path && !path->starts_with("//") && !path->starts_with("/\\");
  return is_plain ? *path : std::string(location);
}

std::string scoped_cookie(std::string_view cookie, std::string_view scope) {
  if (scope.empty()) return std::string(cookie);
  std::vector<std::string> parts;
  for (const auto& [whole, name, path] : pairs_in(cookie)) {
    const bool leaves_scope =
        !parts.empty() && equals_ignore_case(name, "path") && path.starts_with('/') && !is_under(path, scope);
    parts.push_back(leaves_scope ? fmt::format("Path={}{}", scope, path == "/" ? "" : path) : std::string(whole));
  }
  return joined(parts, "; ");
}

std::string cookie_tag_of(std::string_view service_path) {
  return std::string(kTagStart) + os::sha256_hex(service_path).substr(0, 16);
}

std::vector<std::string> tagged_cookies(std::string_view cookie, std::string_view tag) {
  const std::vector<Pair> pairs = pairs_in(cookie);
  if (pairs.empty()) return {};
  const auto& [whole, name, value] = pairs.front();
  bool is_hidden = false;
  bool is_deleted = value.empty() || value == "\"\"";
  for (const Pair& attribute : pairs | std::views::drop(1)) {
    is_hidden |= equals_ignore_case(attribute.name, "httponly");
    is_deleted |=
        equals_ignore_case(attribute.name, "max-age") && (attribute.value == "0" || attribute.value.starts_with('-'));
  }
  // A deletion need not repeat HttpOnly, so it is sent for both the plain name and the tagged name.
  std::vector<std::string> headers;
  if (is_deleted || !is_hidden) headers.emplace_back(cookie);
  if (is_deleted || is_hidden) headers.push_back(std::string(cookie).insert(cookie.find(name) + name.size(), tag));
  return headers;
}

std::string cookies_for_replica(std::string_view cookies, std::string_view tag) {
  std::vector<std::string> kept;
  for (const auto& [whole, name, value] : pairs_in(cookies)) {
    if (name.ends_with(tag)) {
      kept.push_back(fmt::format("{}={}", name.substr(0, name.size() - tag.size()), value));
    } else if (!name.starts_with(kSessionCookiePrefix) && name.find(kTagStart) == std::string_view::npos) {
      kept.emplace_back(whole);
    }
  }
  return joined(kept, "; ");
}

}  // namespace inspan::proxy
