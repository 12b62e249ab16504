// A leading server. This is the composition root: it makes every part, hands each the parts that it uses, and stops
// them. No part knows the Server, so each can be built and tested alone.
#pragma once

#include <functional>
#include <memory>

#include "base/net/http_server.h"
#include "config/cluster/server_settings.h"
#include "core/model/node.h"
#include "server/http/listen_config.h"
#include "server/proxy/proxy.h"
#include "server/store/store.h"

namespace inspan::server {

struct StartupOptions {
  store::Store store;
  config::ServerSettings settings;
  ListenConfig listen_config;
  // The loopback port at which SSH tunnels from rented machines end, or 0 if no backend uses tunnels.
  int tunnel_port = 0;
  // Ends the server with the error's message. If a shared store is `unavailable`, it makes the server step down
  // instead. Any thread may call it.
  std::function<void(const Error&)> give_up;
  // Is called on the engine's thread, when this machine's agent first connects. It is empty if there is no such agent.
  std::function<void(const Node&)> on_local_node;
  // These two are called on the event loop's thread. The second takes a connection back from the service proxy.
  std::function<bool()> is_leader;
  std::function<void(net::Upgraded)> serve_connection;
};

// A Server exists only while its process is the leader. It is used on the event loop's thread.
class Server {
 public:
  // Loads the state and starts all threads, for the process that has just become the leader with that number.
  static Result<std::unique_ptr<Server>> start(net::Loop& loop, const StartupOptions& options, store::Database db,
                                               std::int64_t leader);
  virtual ~Server() = default;

  // Handles a request to the API or for the web page.
  virtual void handle(Result<net::Request> request, net::Reply reply) const = 0;
  virtual proxy::Proxy& service_proxy() = 0;
  // Returns whether the local agent has connected, or there is none.
  virtual bool is_ready() const = 0;

  // Extends the nodes' leases over a restart of the server, and then calls `then`, once or more.
  virtual void announce_stop(const net::Callback& then) = 0;
  // Abandons the calls to cloud backends and closes the tunnels. Unlike `stop`, it waits for no database.
  virtual void stop_renting() = 0;
  // Stops every thread. The destructor does so too.
  virtual void stop() = 0;
};

}  // namespace inspan::server
