#include "server/auth/auth_cache.h"

namespace inspan::server {
namespace {

// The cache's lifetime bounds its size. It also bounds how long a leader that has been replaced, and does not know it,
// accepts a revoked token.
constexpr std::chrono::seconds kAuthCacheTtl{1};

}  // namespace

std::int64_t AuthCache::generation() const {
  const std::scoped_lock lock(mutex_);
  return generation_;
}

std::optional<AuthResult> AuthCache::find(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(key);
  if (found == entries_.end() || os::Steady::now() >= expires_at_) return std::nullopt;
  if (found->second.token.expires_at.value_or(Time::max()) <= os::now()) return std::nullopt;
  return found->second;
}

void AuthCache::put(std::string key, AuthResult result, std::int64_t generation) {
  const std::scoped_lock lock(mutex_);
  if (generation != generation_) return;
  if (const auto now = os::Steady::now(); now >= expires_at_) {
    entries_.clear();
    expires_at_ = now + kAuthCacheTtl;
  }
  entries_.insert_or_assign(std::move(key), std::move(result));
}

void AuthCache::invalidate() {
  const std::scoped_lock lock(mutex_);
  ++generation_;
  entries_.clear();
}

}  // namespace inspan::server
