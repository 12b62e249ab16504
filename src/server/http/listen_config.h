// How the server is reached: in clear on loopback, and by TLS anywhere else.
#pragma once

#include <string>

#include "base/net/tls.h"
#include "config/cluster/server_settings.h"

namespace inspan::server {

struct Front {
  bool tls = false;
  std::string local_url;   // for this machine's CLI and agent
  std::string public_url;  // for everyone else
  bool only_ours = false;  // shows everyone the cluster's own certificate
  std::string host;        // that it listens on
  std::string own_url;     // of this server, and not of whichever leads
};

Front front_of(const net::Listener& listener, const config::ServerSettings& settings);

// Null if it speaks in clear.
Result<std::shared_ptr<net::TlsServer>> open_tls(const Front& front, const std::string& folder,
                                                 const config::ServerSettings& settings);

// `tls` may be null.
void accept_requests(net::Loop& loop, net::Listener& listener, const std::shared_ptr<net::TlsServer>& tls,
                     const std::function<void(net::StreamPtr)>& serve);

}  // namespace inspan::server
