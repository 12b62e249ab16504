// Opens a server's data and starts its threads.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/http/listen_config.h"
#include "server/server.h"

namespace inspan::server {

struct Opening {
  store::Store store;
  config::ServerSettings settings;
  Front front;
  int tunnel_port = 0;
  // Ends the server with a message or, if a shared store is `unavailable`, its time as the leader. Safe to call from
  // any thread.
  std::function<void(const Error&)> give_up;
  std::function<void(const Node&)> on_own_node;  // on the engine's thread, when this machine's agent first connects
};

Result<> check_domain(const Opening& opening);

// For the leader of that number.
Result<std::unique_ptr<Server>> open_server(net::Loop& loop, const Opening& opening, store::Database db,
                                            std::int64_t leader);

// The threads use each other, so all are stopped before any is destroyed.
void stop_threads(Server& server);

}  // namespace inspan::server
