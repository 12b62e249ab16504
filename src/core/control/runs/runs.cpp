#include "core/control/runs/runs.h"

#include <algorithm>
#include <utility>

#include "base/text/cron.h"
#include "base/text/text.h"
#include "core/control/cloud/scaling.h"
#include "core/control/control.h"
#include "core/control/journal.h"
#include "core/control/kinds/kind.h"
#include "core/control/recovery/snapshots.h"
#include "core/control/restoring.h"
#include "core/control/runs/attempts.h"
#include "core/control/runs/backlog.h"
#include "core/control/runs/child_runs.h"
#include "core/control/runs/failed_starts.h"

namespace inspan::control {
namespace {

void join_queue(State& state, const Run& run, Time now) {
  state.scheduler.enqueue(with_worth(state, request_of(run)));
  request_fleet_review(state, now);
}

// Returns when a run that no node could hold stops waiting for one to join.
std::optional<Time> no_capacity_deadline(const Run& run) {
  const std::optional<Retry>& retry = run.spec().retry;
  if (!retry || !retry->on_no_capacity) return std::nullopt;
  return run.state.queued_at + retry->duration;
}

// Returns when a run that waits for nothing else is first due.
Time first_due(const RunSpec& spec, Time now) {
  return spec.schedule.empty() ? now : next_firing(spec.schedule, now).value_or(now);
}

void on_prerequisite_finished(State& state, Run& run, const Run& other, Time now) {
  const auto is_other = [&](const Prerequisite& each) { return each.run == other.id(); };
  const bool ruled_out =
      other.state.status != Status::done && std::ranges::any_of(run.state.waits_for, [&](const Prerequisite& each) {
        return is_other(each) && each.needs_success;
      });
  if (ruled_out) {
    return finish(state, run, Status::failed,
                  fmt::format("not started: {} ended as {}", other.submission->name, name_of(other.state.status)), now);
  }
  state.dependents.erase({other.id(), run.id()});
  std::erase_if(run.state.waits_for, is_other);
  run.state.queued_at = first_due(run.spec(), now);
  mark_changed(state, run);
  enqueue(state, run, now);
}

Run& insert_run(State& state, Run run) {
  const Submission& submission = *run.submission;
  state.by_name[{submission.project, submission.name}] = submission.id;
  if (!submission.idempotency_key.empty()) {
    state.by_idempotency_key[{submission.project, submission.user, submission.idempotency_key}] = submission.id;
  }
  for (const Prerequisite& other : run.state.waits_for) state.dependents.emplace(other.run, submission.id);
  if (submission.origin.parent) state.elements.emplace(*submission.origin.parent, submission.id);
  run.counted = {};
  update_backlog(state, run);
  return state.runs.emplace(submission.id, std::move(run)).first->second;
}

}  // namespace

std::vector<RunId> paired_with(const std::set<std::pair<RunId, RunId>>& pairs, RunId first) {
  std::vector<RunId> seconds;
  for (auto pair = pairs.lower_bound({first, RunId()}); pair != pairs.end() && pair->first == first; ++pair)
    seconds.push_back(pair->second);
  return seconds;
}

void enqueue(State& state, Run& run, Time now) {
  if (run.state.waits_for.empty()) policy_of(run).enqueue(state, run, now);
}

void join_queue_when_due(State& state, Run& run, Time now) {
  if (run.state.queued_at > now) {
    state.run_timers.emplace(run.state.queued_at, run.id());
    return;
  }
  join_queue(state, run, now);
  if (const auto deadline = no_capacity_deadline(run)) state.run_timers.emplace(*deadline, run.id());
}

void dequeue(State& state, Run& run, Time now) {
  state.scheduler.withdraw(run.id(), now);
  run.state.claim.reset();
  state.run_timers.erase({run.state.queued_at, run.id()});
  if (const auto deadline = no_capacity_deadline(run)) state.run_timers.erase({*deadline, run.id()});
}

void finish(State& state, Run& run, Status status, std::string reason, Time now) {
  run.state.status = status;
  run.state.reason = std::move(reason);
  run.state.finished_at = now;
  run.state.verdict.reset();
  policy_of(run).on_finished(run);
  drop_spare_snapshots(state, run);
  for (const Prerequisite& other : std::exchange(run.state.waits_for, {}))
    state.dependents.erase({other.run, run.id()});
  mark_changed(state, run);
  // The backlog is updated now, since the run's array may make another child in this very step.
  update_backlog(state, run);
  journal_of(state).finished.push_back(run.id());
  state.by_name.erase({run.submission->project, run.submission->name});
  log_event(state, run, fmt::format("run.{}", name_of(status)),
            run.state.reason.empty() ? "finished" : run.state.reason, now);
}

void restore_run(State& state, Run restored, Time now) {
  Run& run = insert_run(state, std::move(restored));
  // Only a schedule needs a timer. Whatever an array or a service waits for is restored too.
  if (run.kind() == RunKind::schedule && !run.state.verdict && run.state.waits_for.empty()) {
    state.run_timers.emplace(run.state.queued_at, run.id());
  }
  // While the cluster is paused, nothing would act on the scheduler's decision that a nomination is lost, as when its
  // node is removed.
  if (state.is_paused() && std::exchange(run.state.claim, std::nullopt)) mark_changed(state, run);
  restore_attempts(state, run, now);
  if (run.state.status == Status::pending && !run.state.elements) enqueue(state, run, now);
}

Run& admit(State& state, Submission submission, std::vector<Prerequisite> waits_for, Time now) {
  submission.id = std::exchange(state.next_run, state.next_run.next());
  submission.at = now;
  const RunSpec& spec = submission.spec;
  RunState first{.queued_at = first_due(spec, now), .waits_for = std::move(waits_for)};
  policy_of(kind_of(submission)).initialize(submission.origin, first);
  Run& run = insert_run(state, {std::make_shared<const Submission>(std::move(submission)), std::move(first), {}});
  journal_of(state).new_runs.insert(run.id());
  mark_changed(state, run);
  if (!run.submission->origin.parent) {
    const std::string resources = resources_text(run.spec());
    log_event(state, run, "run.submitted", resources.empty() ? "submitted" : "submitted with " + resources, now,
              run.submission->user);
  }
  enqueue(state, run, now);
  return run;
}

void propagate_finished_runs(State& state, Time now) {
  // This is a work list and not recursion, since a chain of dependencies can be of any length.
  for (std::size_t next = 0; next < journal_of(state).finished.size() || !journal_of(state).services.empty();) {
    if (next == journal_of(state).finished.size()) {
      advance_parent(
          state, state.runs.at(journal_of(state).services.extract(journal_of(state).services.begin()).value()), now);
      continue;
    }
    const Run& run = state.runs.at(journal_of(state).finished[next++]);
    for (const RunId dependent : paired_with(state.dependents, run.id()))
      on_prerequisite_finished(state, state.runs.at(dependent), run, now);
    if (const auto& parent = run.submission->origin.parent) {
      state.elements.erase({*parent, run.id()});
      on_child_finished(state, run, now);
    }
  }
  journal_of(state).finished.clear();
}

void forget_run(State& state, RunId id) {
  const Submission& submission = *state.runs.at(id).submission;
  state.by_idempotency_key.erase({submission.project, submission.user, submission.idempotency_key});
  state.runs.erase(id);
}

void on_stop(State& state, RunId id, DesiredState want, const std::string& user, Time now) {
  const auto found = state.runs.find(id);
  if (found == state.runs.end() || is_final(found->second.state.status)) return;
  Run& run = found->second;
  log_event(state, run, "run.stopping", want == DesiredState::kill ? "asked to abort" : "asked to stop", now, user);
  policy_of(run).stop(state, run, want, user, now);
}

void on_run_timer(State& state, RunId id, Time now) {
  Run& run = state.runs.at(id);
  if (run.state.evicted_by) return end_grace_period(state, run, now);
  if (const auto deadline = no_capacity_deadline(run); run.state.elements || !deadline || now < *deadline) {
    enqueue(state, run, now);
  } else if (const auto never =
                 policy_of(run).may_fail_for_capacity(state, run) ? why_never(state, *run.submission) : std::nullopt) {
    dequeue(state, run, now);
    finish(state, run, Status::failed,
           fmt::format("no capacity within {}: {}", to_text(run.spec().retry->duration), *never), now);
  } else {
    join_queue(state, run, now);
  }
}

std::optional<std::string> why_not_queued(const State& state, const Run& run, Time now) {
  if (state.is_paused()) return kPausedMessage;
  if (const std::size_t count = run.state.waits_for.size(); count > 0) {
    return fmt::format("waits for {}{}", state.runs.at(run.state.waits_for.front().run).submission->name,
                       count > 1 ? fmt::format(" and {} more", count - 1) : "");
  }
  if (state.scheduler.runs().contains(run.id())) return std::nullopt;
  if (auto held = policy_of(run).why_held(run)) return held;
  const Duration wait = std::chrono::ceil<std::chrono::seconds>(std::max(run.state.queued_at - now, Duration()));
  return fmt::format("{}; trying again in {}", run.state.reason, to_text(wait));
}

std::string why_pending(const State& state, const Run& run, Time now) {
  if (auto reason = why_not_queued(state, run, now)) return std::move(*reason);
  return (run.state.reason.empty() ? "" : run.state.reason + "; ") +
         first_blocker(state, run.id(), now, namer_for_project(run.submission->project));
}

std::string first_blocker(const State& state, RunId run, Time now, const scheduler::Namer& name) {
  if (state.is_paused()) return kPausedMessage;
  if (auto news = provisioning_status(state, run)) return std::move(*news);
  const scheduler::Blocker first = scheduler::blockers_of(state.scheduler, run, now, name).front();
  if (first.kind != scheduler::Obstacle::never || state.cloud.market.fleets().empty()) return first.message;
  return why_never(state, *state.runs.at(run).submission).value_or("waits for a machine to be rented");
}

scheduler::Namer namer_for_project(std::string project) {
  return [project = std::move(project)](const scheduler::Request& other) {
    return other.project == project ? other.name : "a run of " + other.project;
  };
}

}  // namespace inspan::control
