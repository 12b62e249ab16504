#include "core/control/projects.h"

#include "base/text/text.h"
#include "core/control/control.h"

namespace inspan::control {

Result<> apply_project_policy(const ProjectPolicy& policy, RunSpec& spec) {
  const Limits& limits = policy.limits;
  spec.priority = spec.priority.value_or(limits.default_priority);
  spec.preemptible = spec.preemptible.value_or(policy.preemptible);
  if (!spec.max_duration && !spec.endless)
    spec.max_duration = limits.default_duration ? limits.default_duration : limits.max_duration;
  if (!limits.max_duration || (spec.max_duration && spec.max_duration <= limits.max_duration)) return {};
  return fail(ErrorKind::unfit, "project {} limits max_duration to {}, and this run's is {}", policy.name,
              to_text(*limits.max_duration), spec.max_duration ? to_text(*spec.max_duration) : "off");
}

Result<> on_projects(State& state, const std::vector<ProjectPolicy>& projects, const std::string& user, Time now) {
  INSPAN_CHECK(state.scheduler.set_projects(projects, now));
  for (const ProjectPolicy& policy : projects) {
    const std::string limits = limits_text(policy);
    state.pending.events.push_back(
        {.time = now,
         .kind = "project.applied",
         .actor = user,
         .project = policy.name,
         .message = fmt::format("guaranteed {}; {}", policy.guarantees.empty() ? "nothing" : to_text(policy.guarantees),
                                limits.empty() ? "no limits" : "limits: " + limits)});
  }
  return {};
}

}  // namespace inspan::control
