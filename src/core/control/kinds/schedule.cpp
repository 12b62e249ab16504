// A schedule starts a task at each firing of its cron expressions, unless the last one is still live.
#include <algorithm>

#include "base/text/cron.h"
#include "base/text/text.h"
#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/runs/child_runs.h"

namespace inspan::control {
namespace {

class SchedulePolicy final : public ParentPolicy {
 public:
  void make_children(State& state, Run& parent, Time now) const override {
    if (parent.state.queued_at <= now) {
      // However many firings were missed while the server was down, the schedule runs once.
      if (parent.state.elements->live() == 0) {
        create_child(state, parent, now);
      } else {
        log_event(state, parent, "run.skipped", "its last run has not ended", now);
      }
      state.run_timers.erase({parent.state.queued_at, parent.id()});
      parent.state.queued_at = next_firing(parent.spec().schedule, now).value_or(now + std::chrono::years(100));
      mark_changed(state, parent);
    }
    state.run_timers.emplace(parent.state.queued_at, parent.id());
  }

  void on_child_finished(State& state, Run& parent, const Run& child, Time now) const override {
    if (parent.state.status == Status::running) parent.state.status = Status::pending;
    ParentPolicy::on_child_finished(state, parent, child, now);
  }

  std::string progress_text(const State& state, const Run& parent, Time now) const override {
    const Duration wait =
        std::max<Duration>(Duration(), std::chrono::ceil<std::chrono::seconds>(parent.state.queued_at - now));
    const std::string so_far = parent.state.elements->made > 0 ? "; " + running_text(state, parent) : "";
    return with_child_status(state, parent, fmt::format("next in {}{}", to_text(wait), so_far), now);
  }
};

}  // namespace

const ParentPolicy& schedule_policy() {
  static const SchedulePolicy policy;
  return policy;
}

}  // namespace inspan::control
