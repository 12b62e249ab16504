// A short-lived cache of successful authorizations, so that a burst of requests reads the store once.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/os/system.h"
#include "core/model/people.h"

namespace inspan::server {

struct AuthResult {
  Token token;
  User user;
  std::string project;
  Role role = Role::read_only;
};

// Any thread may use it.
class AuthCache {
 public:
  // Returns a number that rises at each invalidation. Take it before reading the store, and pass it to `put`, which
  // drops a result that may be out of date.
  std::int64_t generation() const;

  std::optional<AuthResult> find(const std::string& key) const;
  void put(std::string key, AuthResult result, std::int64_t generation);

  // Empties the cache. Call this after a commit that changed permissions, and before that commit is acknowledged.
  void invalidate();

 private:
  mutable std::mutex mutex_;
  std::int64_t generation_ = 0;
  os::Steady::time_point expires_at_;
  std::unordered_map<std::string, AuthResult> entries_;
};

}  // namespace inspan::server
