// How the server is reached: by plain HTTP on loopback, and by TLS anywhere else.
#pragma once

#include <string>

#include "base/net/tls.h"
#include "config/cluster/server_settings.h"

namespace inspan::server {

struct ListenConfig {
  bool tls = false;
  std::string local_url;   // The URL for this machine's CLI and agent.
  std::string public_url;  // The URL for everyone else.
  // If so, every caller is shown the cluster's own certificate, and not the one in the settings.
  bool only_cluster_certificate = false;
  std::string host;     // The address that the server listens on.
  std::string own_url;  // The URL of this very server, and not of whichever one leads.
};

ListenConfig listen_config_of(const net::Listener& listener, const config::ServerSettings& settings);

// Fails if the server's own host name would be taken for the name of a service under `services.domain`.
Result<> check_service_domain(const ListenConfig& listen_config, const config::ServerSettings& settings,
                              const std::string& folder);

// Issues the server's certificate, and loads any that the settings give. Returns null if the server does not use TLS.
Result<std::shared_ptr<net::TlsServer>> open_tls(const ListenConfig& listen_config, const std::string& folder,
                                                 const config::ServerSettings& settings);

// Passes each accepted connection to `serve`, after a TLS handshake unless `tls` is null.
void accept_requests(net::Loop& loop, net::Listener& listener, const std::shared_ptr<net::TlsServer>& tls,
                     const std::function<void(net::StreamPtr)>& serve);

}  // namespace inspan::server
