// A replica is a child run of a service. It is restarted for as long as it is wanted, and finishes its requests before
// it stops.
#include <utility>

#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/services/services.h"

namespace inspan::control {
namespace {

class ReplicaPolicy final : public KindPolicy {
 public:
  void initialize(Origin& /*origin*/, RunState& first) const override { first.replica.emplace(); }

  // A replica of a version that has been ready must not fail for lack of capacity, since it would only be made again,
  // at once and for ever.
  bool may_fail_for_capacity(const State& state, const Run& run) const override {
    return is_unproven_version(state.runs.at(*run.submission->origin.parent), run);
  }

  bool agrees_to_replacement(const Run& /*run*/) const override { return true; }
  bool could_be_tried_again(const Run& run) const override { return run.state.replica->fate == ReplicaPhase::serves; }

  void on_requeued(Run& run) const override { run.state.replica->ready = false; }

  std::optional<Duration> retry_delay(State& state, Run& run, Outcome& outcome,
                                      const std::optional<RetryStreak>& streak, Time now) const override {
    const bool was_ready = std::exchange(run.state.replica->ready, false);
    if (outcome.status == Status::done) outcome = {Status::failed, 0, "exited with code 0, and a service must stay up"};
    const std::optional<Duration> wait = restart_backoff(state, run, outcome, {was_ready, streak.has_value()}, now);
    if (run.state.replica->fate == ReplicaPhase::serves) {
      log_event(state, state.runs.at(*run.submission->origin.parent), "replica.failed",
                run.submission->name + ": " + outcome.reason, now);
    }
    return wait;
  }

  void stop(State& state, Run& run, DesiredState want, const std::string& user, Time now) const override {
    const bool drains = want == DesiredState::stop && drains_before_stop(state, run);
    run.state.replica->fate = drains ? ReplicaPhase::drains : ReplicaPhase::retired;
    if (!drains) return KindPolicy::stop(state, run, want, user, now);
    run.state.reason = stop_reason(want, user);
    mark_changed(state, run);
  }

  void on_stopped(Run& run) const override {
    if (run.state.replica->fate == ReplicaPhase::serves) run.state.replica->fate = ReplicaPhase::halted;
  }

  bool end_if_unstarted(State& state, Run& run, Time now) const override {
    if (has_started(run)) return false;
    retire(state, run, run.state.barred, now);
    return true;
  }
};

}  // namespace

const KindPolicy& replica_policy() {
  static const ReplicaPolicy policy;
  return policy;
}

}  // namespace inspan::control
