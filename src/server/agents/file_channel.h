// The server's end of an agent's file channel, over which the agent fetches uploads and delivers outputs.
#pragma once

#include <string>

#include "base/net/link.h"
#include "server/workers/file_access.h"

namespace inspan::server {

// Serves the channel. It answers one request at a time, and only about attempts of that node. Call it on the event
// loop's thread.
void serve_file_channel(net::Loop& loop, const FileAccess& files, const std::string& node,
                        const net::ChannelPtr& channel);

}  // namespace inspan::server
