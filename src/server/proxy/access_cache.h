// Caches which credentials may call which project's services. The store is asked on another thread, so a request waits
// for the store only if its own credential is not cached.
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

// The proxy's cache of authorization results, both positive and negative. Only the proxy's thread may use it.
class AccessCache {
 public:
  using Callback = std::function<void(const Result<>&)>;

  AccessCache(net::Loop& loop, const Hooks& hooks) : loop_(loop), hooks_(hooks) {}

  // Returns the cached result, or nothing if the store must be asked. A positive result that is past half of its
  // lifetime is refreshed in the background.
  std::optional<Result<>> find(const Credential& credential);

  // Asks the store, and calls `callback` from a later turn of the loop. Concurrent checks of one credential share a
  // lookup. The error is `unavailable` if the store is too slow or too busy.
  void check(const Credential& credential, Callback callback);

  // Expires old entries and overdue lookups. It is called once a second.
  void tick();

 private:
  struct Entry {
    Result<Token> outcome;
    os::Steady::time_point checked_at;
  };
  struct Lookup {
    os::Steady::time_point began;
    std::vector<Callback> waiting;
  };
  // The number is the version of the rights when the lookup began.
  using LookupKey = std::pair<Credential, std::int64_t>;

  void clear_if_rights_changed();
  void on_looked_up(const LookupKey& key, const Result<Token>& outcome);

  net::Loop& loop_;
  const Hooks& hooks_;
  std::int64_t rights_version_ = 0;
  // Positive and negative results are kept apart, so that wrong tokens cannot crowd out good ones.
  std::map<Credential, Entry> allowed_;
  std::map<Credential, Entry> denied_;
  std::map<LookupKey, Lookup> lookups_;
};

// Returns whether the error means that access is denied, and not that the store could not answer.
bool is_denial(const Error& error);

}  // namespace inspan::proxy
