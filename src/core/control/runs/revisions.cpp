#include "core/control/runs/revisions.h"

#include <algorithm>

#include <boost/algorithm/hex.hpp>

#include "core/control/journal.h"
#include "core/control/runs/runs.h"
#include "core/control/runs/submission.h"
#include "core/control/services/services.h"

namespace inspan::control {
namespace {

// Returns the spec without the fields that can change under a running job.
RunSpec without_mutable_fields(RunSpec spec) {
  spec.name.reset();
  spec.priority.reset();
  if (spec.dev) spec.dev->inactivity_duration.reset();
  return spec;
}

bool has_other_replicas(const RunSpec& before, const RunSpec& after) {
  const std::vector<ReplicaGroup> earlier = before.service->all_groups();
  return std::ranges::any_of(after.service->all_groups(), [&](const ReplicaGroup& group) {
    const auto same = std::ranges::find(earlier, group.name, &ReplicaGroup::name);
    return same == earlier.end() ||
           without_mutable_fields(before.replica(*same)) != without_mutable_fields(after.replica(group));
  });
}

void replace(State& state, Run& run, Submission submission) {
  run.submission = std::make_shared<const Submission>(std::move(submission));
  journal_of(state).new_runs.insert(run.id());
  mark_changed(state, run);
  if (run.state.serving) journal_of(state).services.insert(run.id());
}

}  // namespace

Submission revised(Submission submission, const Revision& revision) {
  submission.spec = revision.spec;
  submission.origin = revision.origin;
  submission.sealed = boost::algorithm::unhex(revision.sealed);
  return submission;
}

Result<std::optional<Update>> update_for(const State& state, const Run& live, Submission& wanted, bool renews) {
  const Submission& had = *live.submission;
  if (had.user != wanted.user || live.state.verdict || had.spec.service.has_value() != wanted.spec.service.has_value())
    return std::nullopt;
  INSPAN_CHECK(check_addresses(state, wanted));
  INSPAN_CHECK(complete_spec(state, wanted));
  RunSpec asked = wanted.spec;
  asked.name = had.spec.name;
  if (!live.state.serving) {
    if (had.spec.dev && !renews && asked == had.spec) return Update::none;
    const bool will_do = !renews && !live.state.elements && asked != had.spec &&
                         without_mutable_fields(asked) == without_mutable_fields(had.spec);
    return will_do ? std::optional(Update::in_place) : std::nullopt;
  }
  if (renews || had.origin.account != wanted.origin.account || has_other_replicas(had.spec, asked))
    return Update::rolling;
  return asked == had.spec ? Update::none : Update::in_place;
}

void on_update(State& state, Run& live, Submission wanted, Update update, Time now) {
  if (live.state.serving && !std::exchange(live.state.serving->setback, "").empty()) mark_changed(state, live);
  if (update == Update::none) return;
  Submission next = *live.submission;
  if (update == Update::rolling) {
    ServiceState& serving = *live.state.serving;
    if (std::exchange(serving.proven, false))
      serving.fallback = Revision{next.spec, next.origin, boost::algorithm::hex(next.sealed)};
    // The user may start the new version, but still not the one that was barred.
    if (!std::exchange(live.state.barred, "").empty()) serving.fallback.reset();
    next.origin = std::move(wanted.origin);
    next.origin.version = ++serving.versions;
    next.sealed = std::move(wanted.sealed);
  }
  next.spec = std::move(wanted.spec);
  log_event(state, live, "run.updated",
            update == Update::rolling ? fmt::format("rolling out version {}", next.origin.version) : "changed in place",
            now, next.user);
  const bool is_queued = live.state.status == Status::pending && !live.state.elements && !live.state.claim;
  if (is_queued) dequeue(state, live, now);
  replace(state, live, std::move(next));
  if (is_queued) enqueue(state, live, now);
}

void roll_back(State& state, Run& service, const std::string& cause, Time now) {
  ServiceState& serving = *service.state.serving;
  const Revision earlier = *std::exchange(serving.fallback, std::nullopt);
  serving.proven = true;
  serving.setback = fmt::format("version {} failed, so version {} serves on: {}", service.submission->origin.version,
                                earlier.origin.version, cause);
  log_event(state, service, "service.rolled_back", serving.setback, now);
  replace(state, service, revised(*service.submission, earlier));
}

}  // namespace inspan::control
