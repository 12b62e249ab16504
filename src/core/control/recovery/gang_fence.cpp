#include "core/control/recovery/gang_fence.h"

#include <algorithm>
#include <set>
#include <string>

#include "core/control/cloud/failed_machines.h"
#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/nodes/leases.h"
#include "core/control/runs/attempts.h"
#include "core/policy/gang_fence.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// An agent gets this long to dial again after a break, and after a restart of the server.
constexpr Duration kRedialWait = 2s;
constexpr Duration kFirstDialWait = 10s;
// A peer that misses a job proves little if the two were out of touch before, as when a firewall drops heartbeats.
constexpr Duration kStrangerWait = 30s;

bool has_left(const Attempt& job) {
  return !job.live() || job.progress.exit || job.progress.left_gang;
}

// Returns when the server heard that the job had left. A job that left before the server started gives an early time,
// which is safe because every node's silence counts from that start.
Time left_at(const Run& run, const Attempt& job) {
  if (!has_left(job)) return Time::max();
  const auto heard = run.departures.find(job.key.job);
  return heard == run.departures.end() ? Time() : heard->second;
}

// Returns since when the job has surely had no answer from one of the peers that it watches.
Time alone_since(const Run& run, const Attempt& attempt) {
  if (attempt.key.job > 0) return left_at(run, run.jobs.front());
  Time first = Time::max();
  for (const Attempt& peer : run.jobs) first = peer.key.job == 0 ? first : std::min(first, left_at(run, peer));
  return first;
}

// Returns since when no peer can have vouched for the job.
Time unvouched_since(const State& state, const Run& run, const Attempt& attempt) {
  // A job that is held until its turn does not run, and its turn may never come while this job's node is silent.
  if (attempt.key.job > 0 && run.jobs.front().held) return {};
  Time last;
  for (const Attempt& peer : run.jobs) {
    if (peer.key == attempt.key || peer.held) continue;
    const NodeState* node = peer.live() ? &state.nodes.at(peer.node) : nullptr;
    const Time silent_since = node == nullptr || node->connected ? Time::max() : node->silent_since;
    last = std::max(last, std::min(left_at(run, peer), silent_since));
  }
  // Every word for another job goes through job 0.
  return attempt.key.job == 0 ? last : std::min(last, left_at(run, run.jobs.front()));
}

// Returns when a job on a silent node is to be given up, as things stand.
std::optional<Time> give_up_at(const State& state, const Run& run, const Attempt& attempt) {
  const NodeState& node = state.nodes.at(attempt.node);
  Time due = Time::max();
  if (const Time alone = alone_since(run, attempt); run.state.verdict && alone != Time::max())
    due = std::max(alone, node.silent_since) + kFenceWait;
  if (node.record.lost && !node.record.longest_lease) {
    if (const Time unvouched = unvouched_since(state, run, attempt); unvouched != Time::max())
      due = std::min(due, unvouched + kFenceWait);
  }
  return due == Time::max() ? std::nullopt : std::optional(due);
}

bool is_fenced_and_silent(const State& state, const Attempt& job) {
  return job.live() && job.fenced && !job.held && !state.nodes.at(job.node).connected;
}

// Returns how long the job's agent has to dial again before a peer's word stops the run.
Duration dial_wait(const Attempt& job, const NodeState& node) {
  if (!job.progress.started_at || !job.progress.unreachable.empty()) return kStrangerWait;
  return node.link.is_set() ? kRedialWait : kFirstDialWait;
}

void interrupt_if_cut_off(State& state, Run& run, Time now) {
  for (const Attempt& witness : run.jobs) {
    if (!witness.live() || witness.progress.unreachable.empty() || !state.nodes.at(witness.node).connected) continue;
    for (const int rank : witness.progress.unreachable) {
      if (rank < 0 || rank >= std::ssize(run.jobs)) continue;
      const Attempt& job = run.jobs[rank];
      if (!is_fenced_and_silent(state, job) || has_left(job)) continue;
      const NodeState& node = state.nodes.at(job.node);
      if (const Time due = node.disconnected_at + dial_wait(job, node); now < due) {
        state.recovery_timers.emplace(due, run.id());
        continue;
      }
      const std::string reason =
          fmt::format("job {} on {}: interrupted: neither the server nor its peers can reach the node", rank, job.node);
      log_event(state, run, "run.stopping", reason, now);
      run.state.verdict =
          Outcome{.status = Status::failed, .reason = reason, .setback = RetryCause::interruption, .suspect = rank};
      return interrupt(state, run, reason, RetryCause::interruption, now);
    }
  }
}

void give_up(State& state, Run& run, Attempt& attempt, Time now) {
  NodeState& node = state.nodes.at(attempt.node);
  // A peer that was ended without its node's word may still be answering this job.
  if (run.state.recovery && run.state.recovery->awaits_fence) delay_next_attempt(state, attempt, node);
  write_off(state, attempt, ExitKind::interrupted,
            node.record.lost ? fmt::format("node {} was lost", attempt.node)
                             : "neither the server nor its peers can reach the node",
            now);
  // A rented machine that is left empty would keep its replacement's place in the fleet.
  if (node.attempts.empty()) delete_if_expendable(state, node, false, now);
}

}  // namespace

void set_fences(State& state, Run& run) {
  run.departures.clear();
  const auto can_be_fenced = [&](const Attempt& job) {
    return job.leased && state.nodes.at(job.node).record.supports_recovery;
  };
  if (run.jobs.size() < 2 || !std::ranges::all_of(run.jobs, can_be_fenced)) return;
  for (Attempt& job : run.jobs) {
    job.fenced = true;
    mark_changed(state, run, job);
  }
}

void note_departure(Run& run, const Attempt& attempt, Time now) {
  if (run.jobs.size() > 1 && has_left(attempt)) run.departures.try_emplace(attempt.key.job, now);
}

void review_fences(State& state, Run& run, Time now) {
  const auto is_in_doubt = [&](const Attempt& job) { return is_fenced_and_silent(state, job); };
  if (state.is_paused() || run.jobs.size() < 2 || std::ranges::none_of(run.jobs, is_in_doubt)) return;
  if (!run.state.verdict) interrupt_if_cut_off(state, run, now);
  for (Attempt& attempt : run.jobs) {
    if (!is_in_doubt(attempt) || !policy_of(run).could_be_tried_again(run)) continue;
    const std::optional<Time> due = give_up_at(state, run, attempt);
    if (!due) continue;
    // The job's end may let another be given up, so the run is reviewed again in that case too.
    state.recovery_timers.emplace(std::max(*due, now), run.id());
    if (*due <= now) return give_up(state, run, attempt, now);
  }
}

void review_fences_on(State& state, const NodeState& node, Time now) {
  for (const AttemptKey& key : node.attempts) {
    if (state.live_attempt(key)->fenced) state.recovery_timers.emplace(now, key.run);
  }
}

bool may_be_vouched_for(const State& state, const Run& run, const Attempt& attempt) {
  return attempt.fenced && !run.state.verdict && unvouched_since(state, run, attempt) == Time::max();
}

}  // namespace inspan::control
