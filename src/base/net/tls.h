// TLS over any stream.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/net/certificates.h"
#include "base/net/stream.h"

namespace inspan::net {

// With a fingerprint, the server must have a certificate from that authority, which signs for nothing else, so its name
// does not matter. Without, it must have one for `host` from an authority that the system trusts. A server that has
// neither is `unauthorized`.
void secure_client(Loop& loop, StreamPtr stream, const std::string& host, const std::string& fingerprint,
                   Connected done);

// For every name under a domain.
struct Wildcard {
  std::string domain;
  Credentials credentials;
};

class TlsServer {
 public:
  // Clients that have a fingerprint are shown `own`. The others are shown `given`, if there is one.
  static Result<std::unique_ptr<TlsServer>> make(const Credentials& own, const std::optional<Credentials>& given,
                                                 const std::optional<Wildcard>& wildcard = {});
  virtual ~TlsServer() = default;

  virtual void secure(Loop& loop, StreamPtr stream, Connected done) = 0;
};

}  // namespace inspan::net
