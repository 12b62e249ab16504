// Encrypting what must stay secret at rest.
#pragma once

#include <string>
#include <string_view>

#include "base/types/result.h"

namespace inspan::server {

// AES-256-GCM with the key in the server's folder.
class Sealer {
 public:
  // A missing key is made only if nothing has been sealed with it.
  static Result<Sealer> load(const std::string& path, bool in_use);

  std::string seal(std::string_view plain) const;
  Result<std::string> open(std::string_view sealed) const;

  // A secret that is the same each time that it is asked for.
  std::string derive(std::string_view purpose) const;

 private:
  explicit Sealer(std::string key) : key_(std::move(key)) {}

  std::string key_;
};

}  // namespace inspan::server
