// Makes the server's own certificate authority and the certificates that it signs. All of them are PEM text.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"

struct x509_st;

namespace inspan::net {

// A certificate chain and its private key.
struct Credentials {
  std::string chain;  // The key's own certificate comes first.
  std::string key;
};

Result<Credentials> make_authority();

// Issues a server certificate for these host names and IP addresses. The chain ends with the authority's certificate.
Result<Credentials> issue_certificate(const Credentials& authority, const std::vector<std::string>& names);

// Returns the first 160 bits of a certificate's SHA-256 hash, in hex.
Result<std::string> fingerprint_of(const std::string& certificate);
std::string fingerprint_of(const x509_st* certificate);

}  // namespace inspan::net
