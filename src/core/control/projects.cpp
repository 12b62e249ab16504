#include "core/control/projects.h"

#include <algorithm>
#include <array>

#include "base/text/text.h"
#include "core/control/control.h"
#include "core/control/journal.h"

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

Result<> on_remove_project(State& state, const std::string& project, Time now) {
  const auto named = state.by_name.lower_bound({project, ""});
  const auto is_in_project = [&](RunId id) { return state.runs.at(id).submission->project == project; };
  // A run that was submitted and has ended in this very step is neither named here nor stored yet.
  if ((named != state.by_name.end() && named->first.first == project) ||
      std::ranges::any_of(journal_of(state).new_runs, is_in_project))
    return fail(ErrorKind::conflict, "project {} has runs, whose history is kept; remove its members instead", project);
  return state.scheduler.set_projects(std::array{ProjectPolicy{project}}, now);
}

Result<> on_projects(State& state, const std::vector<ProjectPolicy>& projects, const std::string& user, Time now) {
  INSPAN_CHECK(state.scheduler.set_projects(projects, now));
  for (const ProjectPolicy& policy : projects) {
    journal_of(state).signals.applied_projects.insert(policy.name);
    const std::string limits = limits_text(policy);
    journal_of(state).events.push_back(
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
