// The interface to a backend, which is where a fleet rents its machines. Every call blocks and may be made from any
// thread. Every call is idempotent, except `create` where the traits say otherwise. tests/e2e/test_backends.py holds
// each backend to this contract.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/catalog.h"
#include "core/model/instance.h"

namespace inspan::backends {

// What a new machine needs in order to join the server.
struct JoinConfig {
  std::string url;
  std::string token;       // The join token, which works once.
  std::string authority;   // The server's CA certificate as PEM. It is empty if the system's CAs vouch for the server.
  std::string public_key;  // The server's public SSH key.
  bool tunnel = false;     // The server connects to the machine with that key, and opens a reverse tunnel.
};

// The port on the node at which a reverse SSH tunnel leads to the server.
inline constexpr int kTunnelPort = 17300;

// What the server gives to every backend.
struct Context {
  std::string tag;  // The cluster's tag, which marks its machines at the cloud.
  std::stop_token stop;
};

// A backend from the server's config.yml. The `Provisioner` owns it.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual BackendTraits traits() const = 0;

  virtual BackendAnswer create(const Instance& instance, const JoinConfig& join_config) = 0;

  // Deletes every machine that has the instance's id. The call succeeds if there is none.
  virtual BackendAnswer remove(const Instance& instance) = 0;

  // Lists every machine that still exists and may belong to the cluster. Each region is either listed completely or
  // named in the answer's `unlisted`.
  virtual BackendAnswer list(const std::vector<std::string>& regions) = 0;

  // Makes the machine's firewall let the server in, if the backend manages one. This is called when the server cannot
  // open its tunnel to the machine.
  virtual BackendAnswer allow_server_access(const Instance& /*instance*/) { return {}; }

  // Returns the backend's own offers. This is called only if the backend's settings name no catalog.
  virtual Result<Catalog> catalog() { return fail(ErrorKind::not_found, "it has none"); }

  // Only a backend that has volumes implements these.
  virtual BackendAnswer attach(const Instance& /*instance*/) {
    return {BackendAnswer::Kind::denied, "it has no volumes"};
  }
  virtual BackendAnswer create_volume(const VolumeRecord& /*volume*/) {
    return {BackendAnswer::Kind::denied, "it has no volumes"};
  }
  virtual BackendAnswer remove_volume(const VolumeRecord& /*volume*/) {
    return {BackendAnswer::Kind::denied, "it has no volumes"};
  }
};

}  // namespace inspan::backends
