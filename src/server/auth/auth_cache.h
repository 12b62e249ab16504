// Remembers which users were let in to what, so that a burst of requests asks the store once.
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

class Admissions {
 public:
  // To be taken before the store is read.
  std::int64_t era() const;

  std::optional<Admission> find(const std::string& key) const;
  void keep(std::string key, Admission admission, std::int64_t era);

  // After a commit that changed rights, and before it is acknowledged.
  void forget();

 private:
  mutable std::mutex mutex_;
  std::int64_t era_ = 0;
  os::Steady::time_point until_;
  std::unordered_map<std::string, Admission> kept_;
};

}  // namespace inspan::server
