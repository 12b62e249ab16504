#include "core/control/state.h"

namespace inspan::control {

NodeStatus NodeState::status() const {
  if (!connected) return record.lost ? NodeStatus::lost : NodeStatus::unknown;
  if (record.draining || retiring || reclaimed || asked_to_leave) return NodeStatus::draining;
  if (record.is_unhealthy()) return NodeStatus::unhealthy;
  return attempts.empty() && strays.empty() ? NodeStatus::idle : NodeStatus::running;
}

std::optional<Duration> NodeState::idle_duration(Time now) const {
  if (!attempts.empty() || !strays.empty()) return Duration();
  if (!connected) return std::nullopt;
  return std::max(now - idle_since.value_or(now), Duration());
}

Attempt* State::live_attempt(const AttemptKey& key) {
  const auto run = runs.find(key.run);
  if (run == runs.end() || key.job < 0 || key.job >= std::ssize(run->second.jobs)) return nullptr;
  Attempt& attempt = run->second.jobs[key.job];
  return attempt.key == key && attempt.live() ? &attempt : nullptr;
}

}  // namespace inspan::control
