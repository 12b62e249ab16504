// Confines a service's redirects and cookies to that service.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace inspan::proxy {

// Rewrites a Location header to stay under `scope`, which is the service's path, or is empty at the service's own
// origin. An absolute URL with the request's `host` becomes a path, since the service does not know whether its client
// used TLS. Any other URL is left as it is.
std::string scoped_location(std::string_view location, std::string_view host, std::string_view scope);

// Rewrites the Path of a Set-Cookie header to stay under `scope`.
std::string scoped_cookie(std::string_view cookie, std::string_view scope);

// Returns a service's cookie tag. Browsers send a host's cookies to all its ports. So at a service's own port, an
// HttpOnly cookie gets this tag at the end of its name. The proxy forwards such a cookie only to that service, under
// its original name.
std::string cookie_tag_of(std::string_view service_path);

// Returns the Set-Cookie headers that replace `cookie` at a service's own port.
std::vector<std::string> tagged_cookies(std::string_view cookie, std::string_view tag);

// Returns a Cookie header without the proxy's own cookies, and without those of other services.
std::string cookies_for_replica(std::string_view cookies, std::string_view tag);

}  // namespace inspan::proxy
