#include "server/proxy/access_cache.h"

namespace inspan::proxy {
namespace {

using namespace std::chrono_literals;

// A change of rights on this server empties the cache at once. The lifetime bounds how long a change that a standby
// makes goes unnoticed.
constexpr Duration kLifetime = 4s;
constexpr Duration kLongestLookup = 10s;
constexpr std::size_t kMostEntries = 10'000;
constexpr std::size_t kMostLookups = 4096;

}  // namespace

bool is_refusal(const Error& error) {
  return error.kind == ErrorKind::unauthorized || error.kind == ErrorKind::forbidden;
}

void AccessCache::follow_rights() {
  const std::int64_t version = hooks_.rights_version();
  if (std::exchange(rights_version_, version) == version) return;
  admitted_.clear();
  refused_.clear();
}

std::optional<Result<>> AccessCache::find(const Credential& credential) {
  follow_rights();
  const auto now = os::Steady::now();
  if (const auto found = admitted_.find(credential); found != admitted_.end()) {
    const auto& [token, checked_at] = found->second;
    if (now - checked_at >= kLifetime || token->expires_at.value_or(Time::max()) <= os::now()) return std::nullopt;
    if (now - checked_at >= kLifetime / 2) check(credential, nullptr);
    return Result<>();
  }
  const auto found = refused_.find(credential);
  if (found == refused_.end() || now - found->second.checked_at >= kLifetime) return std::nullopt;
  return Result<>(fail(found->second.outcome.error()));
}

void AccessCache::check(const Credential& credential, Answer answer) {
  follow_rights();
  const LookupKey key(credential, rights_version_);
  if (lookups_.size() >= kMostLookups && !lookups_.contains(key)) {
    if (!answer) return;
    return loop_.post([answer = std::move(answer)] {
      answer(fail(ErrorKind::unavailable, "{} tokens wait to be checked already; try again", kMostLookups));
    });
  }
  const auto [lookup, is_new] = lookups_.try_emplace(key, Lookup{os::Steady::now()});
  if (answer) lookup->second.waiting.push_back(std::move(answer));
  if (!is_new) return;
  hooks_.admit(credential, [this, key](Result<Token> outcome) {
    loop_.post([this, key, outcome = std::move(outcome)] { on_looked_up(key, outcome); });
  });
}

void AccessCache::on_looked_up(const LookupKey& key, const Result<Token>& outcome) {
  const Lookup lookup = std::move(lookups_.extract(key).mapped());
  follow_rights();
  if (key.second == rights_version_ && (outcome || is_refusal(outcome.error()))) {
    admitted_.erase(key.first);
    refused_.erase(key.first);
    auto& entries = outcome ? admitted_ : refused_;
    if (entries.size() < kMostEntries) entries.emplace(key.first, Entry{outcome, os::Steady::now()});
  }
  for (const Answer& answer : lookup.waiting) answer(outcome ? Result<>() : fail(outcome.error()));
}

void AccessCache::tend() {
  const auto now = os::Steady::now();
  for (auto* entries : {&admitted_, &refused_})
    std::erase_if(*entries, [&](const auto& entry) { return now - entry.second.checked_at >= kLifetime; });
  // An overdue lookup fails its callers but stays until the store answers, so that `kMaxLookups` still bounds the
  // store's queue.
  for (auto& [key, lookup] : lookups_) {
    if (now - lookup.began < kLongestLookup) continue;
    for (const Answer& answer : std::exchange(lookup.waiting, {}))
      answer(fail(ErrorKind::unavailable, "the token cannot be checked, since the server's store does not answer"));
  }
}

}  // namespace inspan::proxy
