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

void State::changed(Run& run) {
  if (pending.runs.insert(run.id()).second) ++run.state.version;
  if (run.state.replica) pending.services.insert(*run.submission->origin.parent);
}

void State::changed(Run& run, const Attempt& attempt) {
  changed(run);
  pending.attempts.insert_or_assign(attempt.key, attempt);
}

void State::order(const std::string& node, Order order) {
  if (nodes.at(node).connected) pending.orders[node].push_back(order);
}

void State::log(const Run& run, std::string kind, std::string message, Time now, std::optional<std::string> actor) {
  pending.events.push_back({.time = now,
                            .kind = std::move(kind),
                            .actor = std::move(actor),
                            .project = run.submission->project,
                            .run = run.submission->name,
                            .run_id = run.id(),
                            .message = std::move(message)});
}

void State::log(const NodeState& node, std::string kind, std::string message, Time now,
                std::optional<std::string> actor) {
  pending.events.push_back({.time = now,
                            .kind = std::move(kind),
                            .actor = std::move(actor),
                            .node = node.record.name,
                            .message = std::move(message)});
}

}  // namespace inspan::control
