// A server's process from its start to its end: it takes its folder and its port, stands by while another server leads,
// serves until it is told to stop, and leaves jobs running.
#pragma once

#include "server/detach.h"
#include "server/startup.h"
#include "term/flags/daemons.h"

namespace inspan::server {

Result<> serve(const flags::ServerFlags& given, Opening opening, const net::Address& address, Launcher& launcher);

}  // namespace inspan::server
