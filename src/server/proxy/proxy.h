// The proxy in front of services. It has a thread of its own, so that its traffic holds up nothing else.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/net/http.h"
#include "base/net/tls.h"
#include "base/os/file.h"
#include "core/control/state.h"
#include "core/model/people.h"
#include "protocol/api/services.h"

namespace inspan::proxy {

// One that is running.
struct ReplicaFacts {
  AttemptKey key;
  std::string name;
  std::string node;
  int port = 0;
  bool ready = false;
  bool drains = false;
  MilliGpus gpus;
  Duration start_timeout{};
  std::vector<Probe> probes;  // with their templates filled in
};

struct ServiceFacts {
  RunId id = 0;
  std::string project;
  std::string name;
  Service spec;
  std::map<std::string, int> wanted;
  std::vector<ReplicaFacts> replicas;
  bool is_stopping = false;  // Its replicas finish the requests that they have, and it takes no others.
};

struct Settings {
  std::string public_url;
  std::string listen_host;
  std::optional<std::string> domain;
  Range<int> ports;
  std::shared_ptr<net::TlsServer> tls;  // for those ports, if the server speaks it
};

// What a caller shows to be let in to a project's services.
struct Credential {
  std::string project;
  std::string authorization;          // This is the request's header, unless there is a `token`.
  std::optional<std::int64_t> token;  // This is the id of the token behind the request's cookie.

  friend auto operator<=>(const Credential&, const Credential&) = default;
};

// What it needs of the server. Each is called on the proxy's thread, and `sign` on any. None of them blocks: those that
// read the store answer later, from another thread.
struct Hooks {
  std::function<void(const Credential&, std::function<void(Result<Token>)>)> admit;
  std::function<std::int64_t()> rights_version;  // It rises whenever `admit` may have come to answer otherwise.
  std::function<std::string(const std::string&)> sign;
  std::function<void(const ReplicaFacts&, os::Fd)> join_session;
  std::function<void(std::function<void(control::State&, Time)>)> tell;
  std::function<void(const AttemptKey&, std::function<void(std::optional<double>)>)> busy_gpus;
  std::function<std::shared_ptr<void>(RunId)> presence_at;
  std::function<void(net::Upgraded)> give_back;  // a connection whose next request is for the API
};

// All of it may be called from any thread, but for `take`.
class Proxy {
 public:
  static std::unique_ptr<Proxy> start(Settings settings, Hooks hooks);
  virtual ~Proxy() = default;
  virtual void stop() = 0;

  virtual void put(ServiceFacts facts) = 0;
  virtual void remove(RunId service) = 0;

  virtual bool claims(std::string_view target, std::string_view host) const = 0;
  virtual void take(net::Upgraded connection) = 0;  // on the connection's thread

  // Fills in its addresses and its traffic.
  virtual void describe(RunId service, api::ServiceView& view) const = 0;

  // An address that lets a browser in, for the next minute, as the holder of that token.
  virtual std::optional<std::string> entrance(RunId service, std::int64_t token, const std::string& path) const = 0;
};

}  // namespace inspan::proxy
