// Routes requests: finds the service that a request is for, and checks that the request may go there.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>

#include "server/proxy/access_cache.h"
#include "server/proxy/proxied_service.h"
#include "server/proxy/rewrite.h"

namespace inspan::proxy {

struct Destination {
  std::shared_ptr<ProxiedService> service;
  Route route;
};

// The result of routing a request for a model, whose body must be read to know the service.
struct NeedsBody {
  std::string project;
};

// The result of routing. A response is sent to the client at once. A credential must be checked first, and the request
// is then routed again, with the result in its `Caller`.
using Routing = std::variant<net::Response, Destination, NeedsBody, Credential>;

Credential header_credential(const net::Head& request, std::string_view project);

// The proxy's table of services. Only the proxy's thread may use it, except where noted.
class ServiceDirectory {
 public:
  struct Entry {
    std::shared_ptr<ProxiedService> service;
    std::unique_ptr<net::Listener> own_port;  // The listener on the service's own port, if it has one.
    std::optional<std::string> own_url;       // The URL of the service's own origin, with no slash at its end.
  };

  ServiceDirectory(net::Loop& loop, Settings settings, Hooks hooks)
      : settings_(std::move(settings)), hooks_(std::move(hooks)), access_(loop, hooks_) {}

  const Settings& settings() const { return settings_; }
  const Hooks& hooks() const { return hooks_; }
  const std::map<RunId, Entry>& entries() const { return entries_; }

  void add(Entry entry);
  void remove(RunId service);

  // Returns whether a request is for the proxy, and not for the API. Any thread may call this.
  bool handles(std::string_view target, std::string_view host) const;

  Routing route_request(const net::Head& request, const Caller& caller, std::optional<RunId> own_port);

  // Returns whether the credential gives access, or nothing if the store must check it first.
  std::optional<Result<>> authorize(const Credential& credential, const Caller& caller);
  AccessCache& access() { return access_; }

  // Completes the destination's route and returns it, or returns a 429 response if the request is over a rate limit.
  static Routing finish_routing(Destination destination, const net::Head& request, const Caller& caller);

  std::size_t buffered_bytes = 0;  // The total size of the buffered bodies of all requests for models.

 private:
  std::optional<std::string_view> service_name_in(std::string_view host) const;
  Routing route_by_path(const net::Head& request, const Caller& caller);
  Routing route_at_own_origin(const Entry& entry, const net::Head& request, const Caller& caller);

  const Settings settings_;
  const Hooks hooks_;
  AccessCache access_;
  std::map<RunId, Entry> entries_;
  std::multimap<std::string, const Entry*, std::less<>> by_name_;
};

}  // namespace inspan::proxy
