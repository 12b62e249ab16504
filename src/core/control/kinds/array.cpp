// An array runs one task for each index. It has at most one child in the queue, and makes the next when that one is
// placed. So an array costs the same to submit and to keep whatever its size.
#include <algorithm>

#include "core/control/kinds/kind.h"
#include "core/control/runs/backlog.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/runs.h"

namespace inspan::control {
namespace {

class ArrayPolicy final : public ParentPolicy {
 public:
  void make_children(State& state, Run& parent, Time now) const override {
    const Array& array = *parent.spec().array;
    const ChildCounts& counts = *parent.state.elements;
    if (counts.made < array.size()) {
      if (counts.live() < array.limit.value_or(array.size()) && unplaced_child(state, parent) == nullptr &&
          !lacks_memory_for_child(state, parent))
        create_child(state, parent, now);
    } else if (counts.live() == 0) {
      const bool all_done = counts.done == array.size();
      if (all_done) parent.state.exit_code = 0;
      finish(state, parent, all_done ? Status::done : Status::failed, all_done ? "" : counts_text(counts), now);
    }
  }

  void on_child_finished(State& state, Run& parent, const Run& child, Time now) const override {
    // A child that was never placed fails the array, since the rest would each wait as long for the same node.
    if (!parent.state.verdict && child.state.status == Status::failed && child.jobs.empty())
      parent.state.verdict = Outcome{.status = Status::failed, .reason = child.state.reason};
    ParentPolicy::on_child_finished(state, parent, child, now);
  }

  std::string progress_text(const State& state, const Run& parent, Time now) const override {
    const int size = parent.spec().array->size();
    const bool is_held_back = parent.state.elements->made < size && lacks_memory_for_child(state, parent);
    return with_child_status(
        state, parent,
        fmt::format(
            "{} of {}{}", running_text(state, parent), size,
            is_held_back
                ? "; no more start yet, since they would pass the limit on what runs take of the server's memory"
                : ""),
        now);
  }

  bool can_go_on_barred(const State& state, const Run& parent) const override {
    return parent.state.elements->made == parent.spec().array->size() &&
           std::ranges::all_of(paired_with(state.elements, parent.id()),
                               [&](RunId child) { return has_started(state.runs.at(child)); });
  }
};

}  // namespace

const ParentPolicy& array_policy() {
  static const ArrayPolicy policy;
  return policy;
}

}  // namespace inspan::control
