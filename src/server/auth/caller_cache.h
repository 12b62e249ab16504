// Remembers whose each valid token is, so that the event loop can tell users and agents from anonymous callers without
// reading the store. This decides only whose budget a request counts against. What a request may do is checked for
// every request.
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

// The holder of a token that was valid when it was last checked.
struct Caller {
  net::Sender sender;
  bool is_person = false;
  std::optional<Time> expires_at;
  std::int64_t generation = 0;  // The AuthCache's generation before the token was checked.

  static Caller of(const Token& token, std::int64_t generation);
};

// Any thread may use it.
class CallerCache {
 public:
  std::optional<Caller> find(const std::string& token_hash) const;
  void remember(const std::string& token_hash, const Caller& caller);
  void forget(const std::string& token_hash);

  // Returns the owner for the caller's work, and notes that the caller is active. A person's work is throttled while
  // another person is using the server.
  WorkOwner work_owner_for(const Caller& caller);
  // Returns the owner for a caller with no known token. Its work is throttled while any person is using the server.
  WorkOwner work_owner_for_anonymous(const std::string& name) const;

  // The number of requests that wait for a request thread to check their tokens.
  std::atomic<int> pending_checks = 0;

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, Caller> known_;
  std::string latest_person_;
  os::Steady::time_point latest_active_until_;
  os::Steady::time_point others_active_until_;
};

}  // namespace inspan::server
