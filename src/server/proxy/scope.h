// Keeps a service's redirects and cookies to that service.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inspan::proxy {

// For a Location header. `scope` is that path, or is empty at the service's own origin. A full address of the request's
// `host` becomes a path, since the service does not know whether its caller spoke TLS. Any other is left as it is.
std::string scoped_location(std::string_view location, std::string_view host, std::string_view scope);

// For a Set-Cookie header.
std::string scoped_cookie(std::string_view cookie, std::string_view scope);

// Browsers send a host's cookies to all its ports. So at a service's own port, a cookie that no script can read gets
// the service's tag at the end of its name, and only that service is sent it, under the name that it gave.
std::string cookie_tag_of(std::string_view service_path);

// Gives the Set-Cookie headers that take the place of that one.
std::vector<std::string> tagged_cookies(std::string_view cookie, std::string_view tag);

// Gives a Cookie header without the proxy's own cookies, and without other services'.
std::string cookies_for_replica(std::string_view cookies, std::string_view tag);

}  // namespace inspan::proxy
