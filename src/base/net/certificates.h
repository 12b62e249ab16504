// The server's own certificate authority, in PEM text.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"

struct x509_st;

namespace inspan::net {

struct Credentials {
  std::string chain;  // certificates, its own first
  std::string key;
};

Result<Credentials> make_authority();

// For a server with these host names and IP addresses. The chain ends with the authority's certificate.
Result<Credentials> issue_certificate(const Credentials& authority, const std::vector<std::string>& names);

// The first 160 bits of the SHA-256 of a certificate, in hex.
Result<std::string> fingerprint_of(const std::string& certificate);
std::string fingerprint_of(const x509_st* certificate);

}  // namespace inspan::net
