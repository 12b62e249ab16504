#include "server/auth/auth_cache.h"

namespace inspan::server {
namespace {

// The cache's lifetime bounds its size. It also bounds how long a leader that has been replaced, and does not know it,
// accepts a revoked token.
constexpr std::chrono::seconds kKeptFor{1};

}  // namespace

std::int64_t Admissions::era() const {
  const std::scoped_lock lock(mutex_);
  return era_;
}

std::optional<Admission> Admissions::find(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto found = kept_.find(key);
  if (found == kept_.end() || os::Steady::now() >= until_) return std::nullopt;
  if (found->second.token.expires_at.value_or(Time::max()) <= os::now()) return std::nullopt;
  return found->second;
}

void Admissions::keep(std::string key, Admission admission, std::int64_t era) {
  const std::scoped_lock lock(mutex_);
  if (era != era_) return;
  if (const auto now = os::Steady::now(); now >= until_) {
    kept_.clear();
    until_ = now + kKeptFor;
  }
  kept_.insert_or_assign(std::move(key), std::move(admission));
}

void Admissions::forget() {
  const std::scoped_lock lock(mutex_);
  ++era_;
  kept_.clear();
}

}  // namespace inspan::server
