// Encryption at rest, for secrets, runs' variables and shared key files.
#pragma once

#include <string>
#include <string_view>

#include "base/types/result.h"

namespace inspan::server {

// Seals (encrypts and authenticates) data with AES-256-GCM, under the server's secret key. Any thread may use it.
class Sealer {
 public:
  // Reads the key from `path`. A missing key is created only if it is not `in_use`, that is, if nothing has been sealed
  // with it.
  static Result<Sealer> load(const std::string& path, bool in_use);

  std::string seal(std::string_view plain) const;
  Result<std::string> open(std::string_view sealed) const;

  // Derives a secret from the key by HMAC. The same purpose always gives the same secret.
  std::string derive(std::string_view purpose) const;

 private:
  explicit Sealer(std::string key) : key_(std::move(key)) {}

  std::string key_;
};

}  // namespace inspan::server
