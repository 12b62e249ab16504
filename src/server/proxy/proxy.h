// The reverse proxy in front of services. It has a thread and an event loop of its own, so that its traffic holds up
// nothing else.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/net/http.h"
#include "base/net/tls.h"
#include "base/os/file.h"
#include "core/model/people.h"
#include "core/model/run.h"
#include "protocol/api/services.h"

namespace inspan::proxy {

// What the proxy is told about a running replica.
struct ReplicaInfo {
  AttemptKey key;
  std::string name;
  std::string node;
  int port = 0;
  bool ready = false;
  bool is_draining = false;
  MilliGpus gpus;
  Duration start_timeout{};
  std::vector<Probe> probes;  // The probes, with their templates filled in.
};

// What the proxy is told about a service.
struct ServiceInfo {
  RunId id;
  std::string project;
  std::string name;
  Service spec;
  // The number of replicas that each group should have, by the group's name.
  std::map<std::string, int> desired_replicas;
  std::vector<ReplicaInfo> replicas;
  bool is_stopping = false;  // The replicas finish the requests that they have, and the service takes no others.
};

struct Settings {
  std::string public_url;
  std::string listen_host;
  std::optional<std::string> domain;
  Range<int> ports;
  std::shared_ptr<net::TlsServer> tls;  // The TLS settings for the services' own ports, if the server uses TLS.
};

// What a caller presents to get access to a project's services.
struct Credential {
  std::string project;
  std::string authorization;     // The request's Authorization header, unless there is a `token`.
  std::optional<TokenId> token;  // The id of the token behind the request's session cookie.

  friend auto operator<=>(const Credential&, const Credential&) = default;
};

// The events that the proxy reports to the control loop. Each is repeated until its effect shows in the service's
// ServiceInfo, since the engine can roll a step back.
struct ReplicaReady {
  AttemptKey key;
};
struct ReplicaUnhealthy {
  AttemptKey key;
  std::string reason;
};
struct ReplicaDrained {
  AttemptKey key;
};
struct ReplicasWanted {
  RunId service;
  std::string group;
  int count = 0;
  std::string reason;
};
using ProxyEvent = std::variant<ReplicaReady, ReplicaUnhealthy, ReplicaDrained, ReplicasWanted>;

// The functions that the proxy needs from the server. Each is called on the proxy's thread, except that `sign` may be
// called on any. None of them blocks: those that read the store answer later, from another thread.
struct Hooks {
  std::function<void(const Credential&, std::function<void(Result<Token>)>)> authorize;
  std::function<std::int64_t()> rights_version;  // The version rises whenever a result of `authorize` may have changed.
  std::function<std::string(const std::string&)> sign;
  // Connects the socket to a new session in the replica's job, which carries the tunnel.
  std::function<void(const ReplicaInfo&, os::Fd)> join_session;
  std::function<void(ProxyEvent)> report;
  // Reads how many GPUs' worth the attempt used in its latest sample.
  std::function<void(const AttemptKey&, std::function<void(std::optional<double>)>)> busy_gpus;
  // Returns a handle that marks the run as in use, for the rules on idleness, for as long as it is held.
  std::function<std::shared_ptr<void>(RunId)> presence_at;
  std::function<void(net::Upgraded)> return_to_api;  // Hands back a connection whose next request is for the API.
};

// The server's handle on the proxy. Any thread may call it, except for `take_connection`.
class Proxy {
 public:
  static std::unique_ptr<Proxy> start(Settings settings, Hooks hooks);
  virtual ~Proxy() = default;
  virtual void stop() = 0;

  // Adds a service, or updates one that the proxy has.
  virtual void put(ServiceInfo info) = 0;
  virtual void remove(RunId service) = 0;

  // Returns whether a request is for the proxy, and not for the API.
  virtual bool handles(std::string_view target, std::string_view host) const = 0;
  virtual void take_connection(net::Upgraded connection) = 0;  // This must be called on the connection's thread.

  // Fills in the service's addresses and traffic, and the state of its replicas as the proxy sees them.
  virtual void describe(RunId service, api::ServiceView& view) const = 0;

  // Returns a login link, which for the next minute lets a browser in as the holder of `token`. Returns nothing if the
  // service has no origin of its own.
  virtual std::optional<std::string> login_link(RunId service, TokenId token, const std::string& path) const = 0;
};

}  // namespace inspan::proxy
