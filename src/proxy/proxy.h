// The proxy in front of services. It has a thread of its own, so that its traffic holds up nothing else.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "api/services.h"
#include "control/state.h"
#include "net/http.h"
#include "net/tls.h"
#include "os/file.h"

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
};

struct Settings {
  std::string public_url;
  std::string listen_host;
  std::optional<std::string> domain;
  Range<int> ports;
  std::shared_ptr<net::TlsServer> tls;  // for those ports, if the server speaks it
};

// What it needs of the server. Each is called on the proxy's thread, and `sign` on any.
struct Hooks {
  // Whether the holder of that Authorization header, or of the token with that id, may call the project's services.
  std::function<Result<>(const std::string& authorization, const std::string& project)> admit;
  std::function<Result<>(std::int64_t token, const std::string& project)> admit_by_id;
  std::function<std::string(const std::string&)> sign;
  std::function<void(const ReplicaFacts&, os::Fd)> join_session;
  std::function<void(std::function<void(control::State&, Time)>)> tell;
  std::function<std::optional<double>(const AttemptKey&)> busy_gpus;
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
