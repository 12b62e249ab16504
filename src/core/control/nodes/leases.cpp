#include "core/control/nodes/leases.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/nodes/nodes.h"
#include "core/control/recovery/snapshots.h"

namespace inspan::control {
namespace {

// A lease is a tenth shorter than `lost_after`, to allow for the freezing and for clocks that run at different rates.
Duration usual_length(const Settings& settings) {
  return settings.lost_after * 9 / 10;
}

void set_longest_lease(State& state, NodeState& node, std::optional<Duration> length) {
  if (std::exchange(node.record.longest_lease, length) != length) journal_of(state).nodes.insert(node.record.name);
}

}  // namespace

Duration wait_for_lease(Duration length) {
  return length + length / 9;
}

std::optional<LeaseGrant> lease_grant(const State& state, const Peer& peer) {
  const auto node = state.nodes.find(peer.node);
  if (node == state.nodes.end() || !is_connected_on(node->second, peer.link) || !node->second.record.longest_lease)
    return std::nullopt;
  // A paused cluster thaws nothing, since it cannot know what has been replaced since its backup.
  return LeaseGrant{state.is_stopping ? *node->second.record.longest_lease : usual_length(state.settings),
                    !state.is_paused()};
}

std::optional<LeaseGrant> interim_lease_grant(const State& state, const std::string& node) {
  const auto known = state.nodes.find(node);
  if (known == state.nodes.end() || !known->second.record.longest_lease) return std::nullopt;
  return LeaseGrant{std::min(*known->second.record.longest_lease, usual_length(state.settings))};
}

void on_lease_taken(State& state, const Peer& peer) {
  if (!state.is_stopping && lease_grant(state, peer))
    set_longest_lease(state, state.nodes.at(peer.node), usual_length(state.settings));
}

void on_leasing_link_closed(State& state, const Peer& peer, Time now) {
  const auto node = state.nodes.find(peer.node);
  if (node != state.nodes.end() && !node->second.connected) start_silence_timer(state, node->second, now);
}

void on_stopping(State& state) {
  state.is_stopping = true;
  const auto is_leased = [&](const AttemptKey& key) { return state.live_attempt(key)->leased; };
  for (auto& [name, node] : state.nodes) {
    if (node.connected && node.record.longest_lease && std::ranges::any_of(node.attempts, is_leased))
      set_longest_lease(state, node, std::max(*node.record.longest_lease, state.settings.lease_over_restart));
  }
}

bool gets_lease(const Run& run, const Node& node) {
  return node.longest_lease && policy_of(run).agrees_to_replacement(run) && policy_of(run).is_supervised();
}

void note_leases(State& state, NodeState& node, const Hello& hello) {
  const Duration longest = std::max(node.record.longest_lease.value_or(Duration()), usual_length(state.settings));
  set_longest_lease(state, node, hello.keeps_leases ? std::optional(longest) : std::nullopt);
  std::set<AttemptKey> unkept = hello.keeps_leases ? std::set<AttemptKey>() : node.attempts;
  for (const AttemptOrigin& origin : hello.origins) {
    if (!origin.leased && node.attempts.contains(origin.key)) unkept.insert(origin.key);
  }
  for (const AttemptKey& key : node.attempts) {
    Attempt& attempt = *state.live_attempt(key);
    const bool loses_lease = unkept.contains(key) && std::exchange(attempt.leased, false);
    const bool loses_fence = (!attempt.leased || !hello.supports_recovery) && std::exchange(attempt.fenced, false);
    if (loses_lease || loses_fence) mark_changed(state, state.runs.at(key.run), attempt);
  }
}

bool may_write_off(const Run& run, const Attempt& attempt, const NodeState& node) {
  if (!node.record.lost) return false;
  if (!policy_of(run).could_be_tried_again(run)) return run.state.verdict || policy_of(run).agrees_to_replacement(run);
  // A fenced job can outlast its lease, so recovery/gang_fence.h decides about it.
  return attempt.held || (attempt.leased && !attempt.fenced && !node.record.longest_lease);
}

void delay_next_attempt(State& state, const Attempt& attempt, const NodeState& node) {
  if (!attempt.leased || attempt.held) return;
  Run& run = state.runs.at(attempt.key.run);
  run.state.queued_at = std::max(run.state.queued_at, node.leases_end);
  if (attempt.fenced) recovery_of(run).awaits_fence = true;
}

std::string silence_text(const Run& run, int job, const NodeState& node, Time now) {
  std::string text = fmt::format("node {} is {}", node.record.name, node.record.lost ? "lost" : "silent");
  if (!policy_of(run).could_be_tried_again(run) || job >= std::ssize(run.jobs) || run.jobs[job].held) return text;
  if (!run.jobs[job].leased) {
    return text + (node.record.lost ? "; the job has no lease and may still run, so it is not replaced until the node "
                                      "returns or is removed"
                                    : "");
  }
  if (run.jobs[job].fenced) {
    return text + (run.state.verdict ? "; the job is given up as soon as it is surely frozen"
                                     : "; the job goes on for as long as its peers can reach it");
  }
  const Time due = std::max(node.leases_end, node.lost_at);
  const Duration left = std::chrono::ceil<std::chrono::seconds>(std::max(due - now, Duration()));
  return fmt::format("{}; the job is frozen when its lease ends, and replaced in {} at the earliest", text,
                     to_text(left));
}

}  // namespace inspan::control
