#include "core/control/runs/submission.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/text/text.h"
#include "core/control/cloud/renting.h"
#include "core/control/cloud/volumes.h"
#include "core/control/journal.h"
#include "core/control/projects.h"
#include "core/control/runs/backlog.h"
#include "core/control/runs/names.h"
#include "core/control/runs/runs.h"
#include "core/control/services/services.h"
#include "core/scheduler/explain/explain.h"

namespace inspan::control {
namespace {

// Returns the user's live run that has the submission's name. To its user a name means their own run, so a colleague's
// run of that name is an error: nothing that a user submits may change or replace it.
Result<std::optional<RunId>> own_run_of_same_name(const State& state, const Submission& submission) {
  const auto found = state.by_name.find({submission.project, submission.spec.name.value_or("")});
  if (found == state.by_name.end()) return std::nullopt;
  const Submission& live = *state.runs.at(found->second).submission;
  if (live.user == submission.user) return live.id;
  return fail(ErrorKind::conflict, "a run named {} is still active, and is {}'s (id {}); choose another name",
              live.name, live.user, live.id);
}

Result<Status> present_status(const State& state, const NamedDependency& dependency, const RunHistory& history) {
  if (is_final(dependency.status)) return dependency.status;
  // The state still has a run that has ended earlier in this very step.
  const auto live = state.runs.find(dependency.run);
  return live == state.runs.end() ? history.final_status(dependency.run) : live->second.state.status;
}

// Returns the dependencies that have not ended. Fails if one has ended in a way that rules the user's run out.
Result<std::vector<Prerequisite>> prerequisites_among(const State& state, const std::vector<NamedDependency>& after,
                                                      const std::string& user, const RunHistory& history) {
  std::vector<Prerequisite> waits_for;
  for (const NamedDependency& other : after) {
    INSPAN_TRY(status, present_status(state, other, history));
    if (!is_final(status)) waits_for.push_back({other.run, other.needs_success});
    if (is_final(status) && status != Status::done && other.needs_success) {
      return fail(ErrorKind::unfit, "it is to run after {}{}, which has already ended as {}",
                  other.user == user ? "" : other.user + "'s ", other.name, name_of(status));
    }
  }
  return waits_for;
}

// If the run would fit as a host job, and names no image, says which key has put it in a container.
std::string container_cause(const State& state, const RunSpec& spec, scheduler::Request request) {
  if (!spec.in_container() || spec.image) return {};
  scheduler::Demand on_host = *request.demand;
  on_host.needs_engine = false;
  request.demand = std::make_shared<const scheduler::Demand>(std::move(on_host));
  if (scheduler::why_never(state.scheduler, request)) return {};
  const std::initializer_list<std::pair<bool, const char*>> causes = {
      {spec.python.has_value(), "`python`"},
      {spec.nvcc, "`nvcc`"},
      {spec.docker, "`docker`"},
      {spec.container, "`container: true`, which a *.dstack.yml file implies,"}};
  std::vector<std::string> keys;
  for (const auto& [is_set, key] : causes) {
    if (is_set) keys.emplace_back(key);
  }
  return fmt::format("; without {} it would run on the host", listed(keys));
}

Result<> complete_new_run(const State& state, Submission& submission) {
  const std::string& project = submission.project;
  const RunSpec& spec = submission.spec;
  if (spec.name && state.by_name.contains({project, *spec.name})) {
    return fail(ErrorKind::conflict, "a run named {} is still active; stop it or choose another name", *spec.name);
  }
  if (state.runs.size() >= state.settings.max_live_runs) {
    return fail(ErrorKind::conflict, "the server is at its limit of {} unfinished runs", state.settings.max_live_runs);
  }
  INSPAN_CHECK(check_addresses(state, submission));
  return complete_spec(state, submission);
}

}  // namespace

std::optional<std::string> why_never(const State& state, const Submission& submission) {
  const scheduler::Request request = scheduler::Request::of(submission);
  std::optional<std::string> never = scheduler::why_never(state.scheduler, request);
  if (never) *never += container_cause(state, submission.spec, request);
  const Result<> rented = never ? could_rent(state, request) : Result<>();
  if (rented) return std::nullopt;
  if (rented.error().message.empty()) return never;
  return state.nodes.empty() ? rented.error().message : *never + "; " + rented.error().message;
}

bool may_rent(const State& state, Submission submission) {
  return !state.cloud.fleets.empty() && std::ranges::any_of(submission.spec.job_specs(), [&](const RunSpec& kind) {
    submission.spec = kind;
    return may_rent(state, scheduler::Request::of(submission));
  });
}

Result<> complete_spec(const State& state, Submission& submission) {
  const auto check = [&](const Submission& job) -> Result<> {
    if (!job.spec.volumes.empty()) INSPAN_CHECK(site_of_volumes(state, *scheduler::Request::of(job).demand));
    if (job.spec.retry && job.spec.retry->on_no_capacity) return {};
    if (const auto never = why_never(state, job))
      return fail(ErrorKind::unfit, "this run could never start: {}", *never);
    return {};
  };
  INSPAN_CHECK(check_backlog(state, submission));
  const ProjectPolicy* policy = state.scheduler.policy_of(submission.project);
  INSPAN_CHECK(apply_project_policy(policy == nullptr ? ProjectPolicy{submission.project} : *policy, submission.spec));
  if (!submission.spec.service) return check(submission);
  Submission replica = submission;
  for (RunSpec& kind : submission.spec.job_specs()) {
    replica.spec = std::move(kind);
    INSPAN_CHECK(check(replica));
  }
  return {};
}

Result<SubmitPreview> preview_submission(const State& state, Submission& submission,
                                         const InputsDiffer& inputs_differ) {
  INSPAN_TRY(same_name, own_run_of_same_name(state, submission));
  if (!same_name) return complete_new_run(state, submission).map([] { return SubmitPreview(); });
  const Run& live = state.runs.at(*same_name);
  INSPAN_TRY(update, update_for(state, live, submission, inputs_differ(*live.submission, submission)));
  INSPAN_CHECK(check_addresses(state, submission));
  INSPAN_CHECK(complete_spec(state, submission));
  return SubmitPreview{true, update};
}

Result<RunId> on_submit(State& state, Submission submission, Time now, const SubmitOptions& options,
                        const RunHistory& history) {
  const RequestKey request{submission.project, submission.user, submission.idempotency_key};
  const bool has_key = !submission.idempotency_key.empty();
  for (const auto* known : {&state.by_idempotency_key, &journal_of(state).update_keys}) {
    if (const auto repeated = known->find(request); repeated != known->end()) return repeated->second;
  }
  INSPAN_TRY(stored, history.run_with_key(submission));
  if (stored) return *stored;

  INSPAN_TRY(same_name, own_run_of_same_name(state, submission));
  if (options.must_not_rent && may_rent(state, submission))
    return fail(ErrorKind::would_rent, "a machine may be rented for this run");
  if (same_name && options.inputs_differ) {
    Run& live = state.runs.at(*same_name);
    INSPAN_TRY(update, update_for(state, live, submission, options.inputs_differ(*live.submission, submission)));
    if (update) {
      on_update(state, live, std::move(submission), *update, now);
      if (has_key) journal_of(state).update_keys[request] = *same_name;
      return *same_name;
    }
  }

  INSPAN_TRY(waits_for, prerequisites_among(state, options.after, submission.user, history));
  INSPAN_CHECK(complete_new_run(state, submission));
  submission.name = submission.spec.name.value_or(generated_name(state.next_run, 0));
  for (int variant = 1; state.by_name.contains({submission.project, submission.name}); ++variant)
    submission.name = generated_name(state.next_run, variant);
  return admit(state, std::move(submission), std::move(waits_for), now).id();
}

}  // namespace inspan::control
