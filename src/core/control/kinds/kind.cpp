#include "core/control/kinds/kind.h"

#include <algorithm>

#include "base/types/result.h"

namespace inspan::control {

const KindPolicy& policy_of(RunKind kind) {
  static const KindPolicy task_policy;
  switch (kind) {
    case RunKind::task:
      break;
    case RunKind::dev_environment:
      return dev_environment_policy();
    case RunKind::pod:
      return pod_policy();
    case RunKind::replica:
      return replica_policy();
    case RunKind::array:
      return array_policy();
    case RunKind::schedule:
      return schedule_policy();
    case RunKind::service:
      return service_policy();
  }
  return task_policy;
}

const ParentPolicy& parent_policy_of(const Run& parent) {
  return dynamic_cast<const ParentPolicy&>(policy_of(parent));
}

std::string stop_reason(DesiredState want, const std::string& user) {
  return fmt::format("{} by {}", want == DesiredState::kill ? "aborted" : "stopped", user);
}

bool has_started(const Run& run) {
  return run.state.status != Status::pending &&
         std::ranges::all_of(run.jobs, [](const Attempt& job) { return job.progress.started_at.has_value(); });
}

}  // namespace inspan::control
