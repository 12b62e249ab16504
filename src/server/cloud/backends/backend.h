// Where a fleet gets its machines. Every call blocks, may be made from any thread, and may be repeated, but for
// `create` where the traits say otherwise. tests/e2e/test_backends.py holds each backend to this.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/catalog.h"
#include "core/model/rental.h"

namespace inspan::backends {

// How a new machine finds the server.
struct Joining {
  std::string url;
  std::string token;       // works once
  std::string authority;   // PEM; empty where the system's authorities vouch for the server
  std::string public_key;  // the server's, for SSH
  bool tunnel = false;     // the server comes to it, with that key
};

// The node's end of a tunnel.
inline constexpr int kTunnelPort = 17300;

struct Context {
  std::string tag;  // the cluster's
  std::stop_token stop;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual Traits traits() const = 0;

  virtual Answer create(const Rental& rental, const Joining& joining) = 0;

  // All that has the rental's id. It is done if nothing has.
  virtual Answer remove(const Rental& rental) = 0;

  // Every machine that is not gone and may be the cluster's. Each region is listed whole, or is named as unlisted.
  virtual Answer list(const std::vector<std::string>& regions) = 0;

  // The server cannot open its tunnel to the machine. This has the machine's firewall admit the server, if it keeps
  // one.
  virtual Answer admit_server(const Rental& /*rental*/) { return {}; }

  // For one whose settings name no catalog.
  virtual Result<Catalog> catalog() { return fail(ErrorKind::not_found, "it has none"); }

  // These are only for one that has volumes.
  virtual Answer attach(const Rental& /*rental*/) { return {Answer::Kind::denied, "it has no volumes"}; }
  virtual Answer create_volume(const VolumeRecord& /*volume*/) { return {Answer::Kind::denied, "it has no volumes"}; }
  virtual Answer remove_volume(const VolumeRecord& /*volume*/) { return {Answer::Kind::denied, "it has no volumes"}; }
};

}  // namespace inspan::backends
