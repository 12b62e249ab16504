// A short-lived cache of successful authorizations, so that a burst of requests reads the store once.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/os/system.h"
#include "core/model/people.h"

namespace inspan::server {

struct Admission {
  Token token;
  User user;
  std::string project;
  Role role = Role::read_only;
};

// The Server owns the cache. Any thread may use it.
class Admissions {
 public:
  // Returns a number that rises at each invalidation. Take it before reading the store, and pass it to `put`, which
  // drops a result that may be out of date.
  std::int64_t era() const;

  std::optional<Admission> find(const std::string& key) const;
  void keep(std::string key, Admission admission, std::int64_t era);

  // Empties the cache. Call this after a commit that changed permissions, and before that commit is acknowledged.
  void forget();

 private:
  mutable std::mutex mutex_;
  std::int64_t era_ = 0;
  os::Steady::time_point until_;
  std::unordered_map<std::string, Admission> kept_;
};

}  // namespace inspan::server
