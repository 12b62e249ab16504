// The server's end of an agent's file channel.
#pragma once

#include <string>

#include "base/net/link.h"

namespace inspan::server {

struct Server;

// On the loop's thread. It answers one request at a time, and only about attempts of that node.
void serve_file_channel(Server& server, const std::string& node, const net::ChannelPtr& channel);

}  // namespace inspan::server
