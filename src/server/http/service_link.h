// Keeps the proxy up to date with the services that the engine has, and gives it what it needs of the server.
#pragma once

#include <memory>
#include <optional>

#include "base/net/http_server.h"
#include "core/model/changes.h"
#include "server/http/request_pool.h"
#include "server/proxy/proxy.h"

namespace inspan::server {

struct Server;

class ServiceLink {
 public:
  ServiceLink(Server& server, Readers readers, proxy::Settings settings);

  // Once there is an engine.
  void start();
  proxy::Proxy& proxy() const { return *proxy_; }

  // Lets go of the store, once the proxy has stopped.
  void close() { reader_.reset(); }

  // On the engine's thread.
  void on_committed(const control::State& state, store::Database& db, const Changes& changes);

  // On the loop's thread, for a connection to the server's own port.
  void serve(net::Upgraded connection);
  net::Handler api;

 private:
  proxy::Hooks hooks();
  void put(const control::State& state, store::Database& db, const Run& service);

  Server& server_;
  std::unique_ptr<proxy::Proxy> proxy_;
  std::optional<Workers> reader_;  // It reads the store for the proxy, which bounds what it asks.
};

}  // namespace inspan::server
