// Which service a request is for, and whether it may go there.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>

#include "server/proxy/access_cache.h"
#include "server/proxy/rewrite.h"
#include "server/proxy/service.h"

namespace inspan::proxy {

struct Destination {
  std::shared_ptr<Served> service;
  Passage passage;
};

// Its body will say which service.
struct ToModel {
  std::string project;
};

// A credential is one that must be checked first. The request is then routed again, with the answer in its `Caller`.
using Routing = std::variant<net::Response, Destination, ToModel, Credential>;

Credential header_credential(const net::Head& request, std::string_view project);

class Directory {
 public:
  struct Entry {
    std::shared_ptr<Served> service;
    std::unique_ptr<net::Listener> door;  // its own port
    std::optional<std::string> own_url;   // with no slash at its end
  };

  Directory(net::Loop& loop, Settings settings, Hooks hooks)
      : settings_(std::move(settings)), hooks_(std::move(hooks)), access_(loop, hooks_) {}

  const Settings& settings() const { return settings_; }
  const Hooks& hooks() const { return hooks_; }
  const std::map<RunId, Entry>& entries() const { return entries_; }

  void add(Entry entry);
  void remove(RunId service);

  // From any thread.
  bool claims(std::string_view target, std::string_view host) const;

  Routing route(const net::Head& request, const Caller& caller, std::optional<RunId> door);

  // Gives nothing if the credential must be checked first.
  std::optional<Result<>> admit(const Credential& credential, const Caller& caller);
  AccessCache& access() { return access_; }

  // Unless a rate limit forbids it.
  static Routing pass_on(Destination destination, const net::Head& request, const Caller& caller);

  std::size_t gathered = 0;  // of the bodies of all requests for models

 private:
  std::optional<std::string_view> name_in(std::string_view host) const;
  Routing route_by_path(const net::Head& request, const Caller& caller);
  Routing route_at_own_origin(const Entry& entry, const net::Head& request, const Caller& caller);

  const Settings settings_;
  const Hooks hooks_;
  AccessCache access_;
  std::map<RunId, Entry> entries_;
  std::multimap<std::string, const Entry*, std::less<>> by_name_;
};

}  // namespace inspan::proxy
