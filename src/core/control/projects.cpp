#include "core/control/projects.h"

#include "base/text/text.h"
#include "core/control/control.h"

namespace inspan::control {

Result<> apply_terms(const ProjectTerms& terms, RunSpec& spec) {
  const Limits& limits = terms.limits;
  spec.priority = spec.priority.value_or(limits.default_priority);
  spec.preemptible = spec.preemptible.value_or(terms.preemptible);
  if (!spec.max_duration && !spec.endless)
    spec.max_duration = limits.default_duration ? limits.default_duration : limits.max_duration;
  if (!limits.max_duration || (spec.max_duration && spec.max_duration <= limits.max_duration)) return {};
  return fail(ErrorKind::unfit, "project {} limits max_duration to {}, and this run's is {}", terms.name,
              to_text(*limits.max_duration), spec.max_duration ? to_text(*spec.max_duration) : "off");
}

Result<> on_projects(State& state, const std::vector<ProjectTerms>& projects, const std::string& user, Time now) {
  INSPAN_CHECK(state.scheduler.set_projects(projects, now));
  for (const ProjectTerms& terms : projects) {
    const std::string limits = limits_text(terms);
    state.pending.events.push_back(
        {.time = now,
         .kind = "project.applied",
         .actor = user,
         .project = terms.name,
         .message = fmt::format("guaranteed {}; {}", terms.guarantees.empty() ? "nothing" : to_text(terms.guarantees),
                                limits.empty() ? "no limits" : "limits: " + limits)});
  }
  return {};
}

}  // namespace inspan::control
