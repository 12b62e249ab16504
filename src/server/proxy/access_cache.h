// Remembers who may call which project's services. The store is asked on another thread, so no request waits for it
// unless its own credential is not known yet.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/net/loop.h"
#include "base/os/system.h"
#include "server/proxy/proxy.h"

namespace inspan::proxy {

// All of it is for the proxy's thread.
class AccessCache {
 public:
  using Answer = std::function<void(const Result<>&)>;

  AccessCache(net::Loop& loop, const Hooks& hooks) : loop_(loop), hooks_(hooks) {}

  // Gives nothing if the store must be asked. A good answer that is getting old is renewed meanwhile.
  std::optional<Result<>> find(const Credential& credential);

  // Asks the store, and calls `answer` from a later turn of the loop. An error is `unavailable` if the store is too
  // slow or too busy.
  void check(const Credential& credential, Answer answer);

  // Once a second.
  void tend();

 private:
  struct Entry {
    Result<Token> outcome;
    os::Steady::time_point checked_at;
  };
  struct Lookup {
    os::Steady::time_point began;
    std::vector<Answer> waiting;
  };
  using LookupKey = std::pair<Credential, std::int64_t>;  // It has the version of the rights when the lookup began.

  void follow_rights();
  void on_looked_up(const LookupKey& key, const Result<Token>& outcome);

  net::Loop& loop_;
  const Hooks& hooks_;
  std::int64_t rights_version_ = 0;
  // They are kept apart, so that wrong tokens cannot crowd out good ones.
  std::map<Credential, Entry> admitted_;
  std::map<Credential, Entry> refused_;
  std::map<LookupKey, Lookup> lookups_;
};

// The store has answered, and the answer is no.
bool is_refusal(const Error& error);

}  // namespace inspan::proxy
