// Opens a server's data, and starts and stops its threads.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/http/listen_config.h"
#include "server/server.h"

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
  // Is called on the engine's thread, when this machine's agent first connects.
  std::function<void(const Node&)> on_local_node;
};

// Fails if the server's own host name would be taken for the name of a service under `services.domain`.
Result<> check_service_domain(const StartupOptions& options);

// Loads the state and starts all threads, for the server that has just become the leader with that number.
Result<std::unique_ptr<Server>> open_server(net::Loop& loop, const StartupOptions& options, store::Database db,
                                            std::int64_t leader);

// Stops every thread of the server. The threads use each other, so all are stopped before any is destroyed.
void stop_threads(Server& server);

}  // namespace inspan::server
