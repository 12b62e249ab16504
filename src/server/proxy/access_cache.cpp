#include "server/proxy/access_cache.h"

namespace inspan::proxy {
namespace {

using namespace std::chrono_literals;

// A change of rights on this server empties the cache at once. The lifetime bounds how long a change that a standby
// makes goes unnoticed.
constexpr Duration kLifetime = 4s;
constexpr Duration kLookupTimeout = 10s;
constexpr std::size_t kMaxEntries = 10'000;
constexpr std::size_t kMaxLookups = 4096;

}  // namespace

bool is_denial(const Error& error) {
  return error.kind == ErrorKind::unauthorized || error.kind == ErrorKind::forbidden;
}

void AccessCache::clear_if_rights_changed() {
  const std::int64_t version = hooks_.rights_version();
  if (std::exchange(rights_version_, version) == version) return;
  allowed_.clear();
  denied_.clear();
}

std::optional<Result<>> AccessCache::find(const Credential& credential) {
  clear_if_rights_changed();
  const auto now = os::Steady::now();
  if (const auto found = allowed_.find(credential); found != allowed_.end()) {
    const auto& [token, checked_at] = found->second;
    if (now - checked_at >= kLifetime || token->expires_at.value_or(Time::max()) <= os::now()) return std::nullopt;
    if (now - checked_at >= kLifetime / 2) check(credential, nullptr);
    return Result<>();
  }
  const auto found = denied_.find(credential);
  if (found == denied_.end() || now - found->second.checked_at >= kLifetime) return std::nullopt;
  return Result<>(fail(found->second.outcome.error()));
}

void AccessCache::check(const Credential& credential, Callback callback) {
  clear_if_rights_changed();
  const LookupKey key(credential, rights_version_);
  if (lookups_.size() >= kMaxLookups && !lookups_.contains(key)) {
    if (!callback) return;
    return loop_.post([callback = std::move(callback)] {
      callback(fail(ErrorKind::unavailable, "{} tokens wait to be checked already; try again", kMaxLookups));
    });
  }
  const auto [lookup, is_new] = lookups_.try_emplace(key, Lookup{os::Steady::now()});
  if (callback) lookup->second.waiting.push_back(std::move(callback));
  if (!is_new) return;
  hooks_.authorize(credential, [this, key](Result<Token> outcome) {
    loop_.post([this, key, outcome = std::move(outcome)] { on_looked_up(key, outcome); });
  });
}

void AccessCache::on_looked_up(const LookupKey& key, const Result<Token>& outcome) {
  const Lookup lookup = std::move(lookups_.extract(key).mapped());
  clear_if_rights_changed();
  if (key.second == rights_version_ && (outcome || is_denial(outcome.error()))) {
    allowed_.erase(key.first);
    denied_.erase(key.first);
    auto& entries = outcome ? allowed_ : denied_;
    if (entries.size() < kMaxEntries) entries.emplace(key.first, Entry{outcome, os::Steady::now()});
  }
  for (const Callback& callback : lookup.waiting) callback(outcome ? Result<>() : fail(outcome.error()));
}

void AccessCache::tick() {
  const auto now = os::Steady::now();
  for (auto* entries : {&allowed_, &denied_})
    std::erase_if(*entries, [&](const auto& entry) { return now - entry.second.checked_at >= kLifetime; });
  // An overdue lookup fails its callers but stays until the store answers, so that `kMaxLookups` still bounds the
  // store's queue.
  for (auto& [key, lookup] : lookups_) {
    if (now - lookup.began < kLookupTimeout) continue;
    for (const Callback& callback : std::exchange(lookup.waiting, {}))
      callback(fail(ErrorKind::unavailable, "the token cannot be checked, since the server's store does not answer"));
  }
}

}  // namespace inspan::proxy
