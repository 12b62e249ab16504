// Connects the service proxy to the rest of the server. It keeps the proxy up to date with the services in the engine's
// state, and implements the proxy's hooks.
#pragma once

#include <memory>
#include <optional>

#include "base/net/http_server.h"
#include "core/model/changes.h"
#include "server/http/request_pool.h"
#include "server/proxy/proxy.h"

namespace inspan::server {

struct Server;

// The Server owns the adapter, which owns the proxy.
class ProxyAdapter {
 public:
  ProxyAdapter(Server& server, StoreReaders readers, proxy::Settings settings);

  // Gives the proxy the services that already exist. Call it once the engine exists.
  void start();
  proxy::Proxy& proxy() const { return *proxy_; }

  // Closes the connections to the store. Call it once the proxy has stopped.
  void close() { reader_.reset(); }

  // Passes the changes of services and replicas to the proxy. Call it on the engine's thread.
  void on_committed(const control::State& state, store::Database& db, const Changes& changes);

  // Serves a connection to the server's own port. Requests for services go to the proxy, and the others to `api`. Call
  // it on the event loop's thread.
  void serve(net::Upgraded connection);
  net::Handler api;

 private:
  proxy::Hooks hooks();
  void put(const control::State& state, store::Database& db, const Run& service);

  Server& server_;
  std::unique_ptr<proxy::Proxy> proxy_;
  std::optional<RequestPool> reader_;  // A thread that reads the store for the proxy, which bounds how much it asks.
};

}  // namespace inspan::server
