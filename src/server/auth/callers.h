// Remembers whose each good token is, so that the loop can tell members and agents from strangers without the store.
// This decides only whose budget a request counts against. What a request may do is checked for every request.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "base/net/http_server.h"
#include "base/os/system.h"
#include "core/model/people.h"
#include "server/engine/work_owner.h"

namespace inspan::server {

struct Caller {
  net::Sender sender;
  bool is_person = false;
  std::optional<Time> expires_at;
  std::int64_t era = 0;  // This was the era of `Admissions` before the token was checked.

  static Caller of(const Token& token, std::int64_t era);
};

// Any thread may use it.
class Callers {
 public:
  std::optional<Caller> find(const std::string& token_hash) const;
  void remember(const std::string& token_hash, const Caller& caller);
  void forget(const std::string& token_hash);

  // Notes that the caller has made a request. A person's work is paced while another person is using the server.
  Lane lane_for(const Caller& caller);
  Lane lane_for_stranger(const std::string& name) const;

  // So many requests with unknown tokens are waiting for a worker to check them.
  std::atomic<int> unchecked = 0;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Caller> known_;
  std::string latest_person_;
  os::Steady::time_point latest_active_until_;
  os::Steady::time_point others_active_until_;
};

}  // namespace inspan::server
