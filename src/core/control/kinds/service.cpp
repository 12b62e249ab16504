// A service keeps its replicas up. services/services.h has the rules for scaling and for rolling updates.
#include <algorithm>

#include "core/control/kinds/kind.h"
#include "core/control/runs/runs.h"
#include "core/control/services/services.h"

namespace inspan::control {
namespace {

class ServicePolicy final : public ParentPolicy {
 public:
  void initialize(Origin& origin, RunState& first) const override {
    ParentPolicy::initialize(origin, first);
    first.serving.emplace();
    origin.version = 1;
  }

  // The fallback has secrets, which must not outlive the run.
  void on_finished(Run& run) const override { run.state.serving->fallback.reset(); }

  void make_children(State& state, Run& parent, Time now) const override { reconcile_replicas(state, parent, now); }

  void wind_down(State& state, Run& parent, Time now) const override {
    retire_stopped_drains(state, parent, now);
    if (parent.state.elements->live() == 0)
      finish(state, parent, parent.state.verdict->status, parent.state.verdict->reason, now);
  }

  // A service's status follows from which replicas are ready, and not from which are placed.
  void on_child_placed(State& /*state*/, Run& /*parent*/, Time /*now*/) const override {}

  void on_child_finished(State& state, Run& parent, const Run& child, Time now) const override {
    on_replica_finished(state, parent, child, now);
  }

  const Run* unplaced_child(const State& state, const Run& parent) const override {
    return waiting_replica(state, parent);
  }

  std::string progress_text(const State& state, const Run& parent, Time now) const override {
    return service_text(state, parent, now);
  }

  bool can_go_on_barred(const State& state, const Run& parent) const override {
    return std::ranges::any_of(replicas_of(state, parent), [](const Run* replica) { return has_started(*replica); });
  }
};

}  // namespace

const ParentPolicy& service_policy() {
  static const ServicePolicy policy;
  return policy;
}

}  // namespace inspan::control
