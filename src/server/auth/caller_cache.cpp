#include "server/auth/caller_cache.h"

#include <fmt/core.h>

namespace inspan::server {
namespace {

constexpr std::size_t kMaxCachedCallers = 50'000;
constexpr Duration kActiveFor = std::chrono::seconds(2);

}  // namespace

Caller Caller::of(const Token& token, std::int64_t generation) {
  // A person can make any number of tokens and login tickets, so all of those share one budget.
  const bool is_person = token.kind == TokenKind::user || token.kind == TokenKind::ticket;
  const bool is_agent = token.kind == TokenKind::node;
  const std::string name = is_person || is_agent
                               ? fmt::format("{} {}", is_person ? "user" : "node", token.subject)
                               : fmt::format("the {} token of {}", name_of(token.kind), token.subject);
  return {{name, is_agent}, is_person, token.expires_at, generation};
}

std::optional<Caller> CallerCache::find(const std::string& token_hash) const {
  const std::scoped_lock lock(mutex_);
  const auto found = known_.find(token_hash);
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

void CallerCache::remember(const std::string& token_hash, const Caller& caller) {
  const std::scoped_lock lock(mutex_);
  // The first entry is one of the newest, so a flood of new tokens does not push out the old ones.
  if (known_.size() >= kMaxCachedCallers) known_.erase(known_.begin());
  known_.insert_or_assign(token_hash, caller);
}

void CallerCache::forget(const std::string& token_hash) {
  const std::scoped_lock lock(mutex_);
  known_.erase(token_hash);
}

WorkOwner CallerCache::work_owner_for(const Caller& caller) {
  // All agents are one owner. Otherwise thousands that dial at once would each get as much time as a person does.
  if (!caller.is_person) return {caller.sender.is_agent ? "agents" : caller.sender.name};
  const auto now = os::Steady::now();
  const std::scoped_lock lock(mutex_);
  if (latest_person_ != caller.sender.name) {
    latest_person_ = caller.sender.name;
    others_active_until_ = latest_active_until_;
  }
  latest_active_until_ = now + kActiveFor;
  return {caller.sender.name, now < others_active_until_};
}

WorkOwner CallerCache::work_owner_for_anonymous(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  return {name, os::Steady::now() < latest_active_until_};
}

}  // namespace inspan::server
