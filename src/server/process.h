// The life of a server process. It locks its folder, opens its port, stands by while another server leads, and serves
// until it is told to stop. Jobs keep running when it stops.
#pragma once

#include "server/detach.h"
#include "server/server.h"
#include "term/flags/daemons.h"

namespace inspan::server {

Result<> serve(const flags::ServerFlags& given, StartupOptions options, const net::Address& address,
               StartupNotifier& notifier);

}  // namespace inspan::server
