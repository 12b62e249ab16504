// Connects the service proxy to the rest of the server. It keeps the proxy up to date with the services in the engine's
// state, and implements the proxy's hooks.
#pragma once

#include <memory>
#include <optional>

#include "base/net/http_server.h"
#include "core/model/changes.h"
#include "server/agents/agent_links.h"
#include "server/auth/auth_cache.h"
#include "server/http/request_pool.h"
#include "server/proxy/proxy.h"
#include "server/workers/idle_monitor.h"

namespace inspan::server {

// The adapter owns the proxy.
class ProxyAdapter {
 public:
  struct Dependencies {
    net::Loop& loop;
    Engine& engine;
    const Sealer& sealer;
    const AuthCache& auth_cache;
    AgentLinks& links;
    IdleMonitor& idle_monitor;
    // Takes back a connection whose next request is not for a service. It is called on the event loop's thread.
    std::function<void(net::Upgraded)> return_connection;
  };

  ProxyAdapter(Dependencies dependencies, StoreReaders readers, proxy::Settings settings);

  // Gives the proxy the services that already exist. Call it once the engine exists.
  void start();
  proxy::Proxy& proxy() const { return *proxy_; }

  void stop();

  // Passes the changes of services and replicas to the proxy. Call it on the engine's thread.
  void on_committed(const control::State& state, store::Database& db, const Changes& changes);

 private:
  proxy::Hooks hooks();
  void put(const control::State& state, store::Database& db, const Run& service);

  const Dependencies uses_;
  RequestPool reader_;  // A thread that reads the store for the proxy, which bounds how much it asks.
  std::unique_ptr<proxy::Proxy> proxy_;
};

}  // namespace inspan::server
