// Reverse SSH tunnels, which let rented machines reach a server that has no public address. The server logs in to each
// machine, and opens a port there that leads back. The traffic is TLS under the cluster's own certificate authority, so
// it does not matter who answers the SSH.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/net/loop.h"
#include "base/types/result.h"

namespace inspan::server {

// Returns the public half of the SSH key in the server's folder. The key is created if it is missing.
Result<std::string> ensure_ssh_key(const std::string& folder);

// Keeps one `ssh` process running for each tunnel. The Provisioner owns it, and it is used on the event loop's thread.
class Tunnels {
 public:
  // `on_failure` is given the instance's id each time that its tunnel could not be opened, or has broken.
  Tunnels(net::Loop& loop, std::string folder, int port, std::function<void(const std::string&)> on_failure);
  ~Tunnels();

  // Keeps the instance's tunnel open to that address. An empty address closes the tunnel.
  void set(const std::string& instance, const std::string& address);
  void close_all();

 private:
  struct Tunnel;

  void dial(Tunnel& tunnel);

  net::Loop& loop_;
  std::string folder_;
  int port_;
  std::function<void(const std::string&)> on_failure_;
  std::map<std::string, std::unique_ptr<Tunnel>> tunnels_;
};

}  // namespace inspan::server
