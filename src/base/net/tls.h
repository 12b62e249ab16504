// TLS, as a client and as a server, on top of any Stream.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/net/certificates.h"
#include "base/net/stream.h"

namespace inspan::net {

// Does the client's handshake. With a fingerprint (certificate pinning), the server must have a certificate from the
// authority with that fingerprint. That authority signs for nothing else, so the host name is not checked. Without a
// fingerprint, the server must have a certificate for `host` from an authority that the system trusts. A server that
// fails the check is `unauthorized`.
void secure_client(Loop& loop, StreamPtr stream, const std::string& host, const std::string& fingerprint,
                   Connected done);

// A wildcard certificate, which is served for every name under a domain.
struct Wildcard {
  std::string domain;
  Credentials credentials;
};

// The server's side of TLS. It chooses among its certificates by the name that the client asks for (SNI).
class TlsServer {
 public:
  // Clients that pin a fingerprint are shown `own`, and clients that ask for a name under the wildcard's domain are
  // shown the wildcard. The others are shown `given`, or `own` if there is none.
  static Result<std::unique_ptr<TlsServer>> make(const Credentials& own, const std::optional<Credentials>& given,
                                                 const std::optional<Wildcard>& wildcard = {});
  virtual ~TlsServer() = default;

  virtual void secure(Loop& loop, StreamPtr stream, Connected done) = 0;
};

}  // namespace inspan::net
