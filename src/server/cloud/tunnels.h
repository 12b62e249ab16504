// Lets rented machines reach a server that has no public address: it logs in to each over SSH, and opens a port there
// that leads back. What goes through is TLS to the cluster's own authority, so it does not matter who answers the SSH.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/net/loop.h"
#include "base/types/result.h"

namespace inspan::server {

// Gives the public half of the key in the server's folder, which is made if need be.
Result<std::string> ensure_ssh_key(const std::string& folder);

// On the loop's thread.
class Tunnels {
 public:
  // `on_failure` is given the rental's id each time that a tunnel could not be opened, or has broken.
  Tunnels(net::Loop& loop, std::string folder, int port, std::function<void(const std::string&)> on_failure);
  ~Tunnels();

  // An empty address closes it.
  void set(const std::string& rental, const std::string& address);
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
