#include "core/control/runs/backlog.h"

#include <algorithm>
#include <array>

#include "base/text/text.h"
#include "core/control/runs/footprint.h"

namespace inspan::control {
namespace {

using Key = std::pair<std::string, std::string>;

// The hardware bounds the number of runs that have nodes, so only what such a run takes beyond this is counted.
constexpr Bytes kOrdinaryRun = kKilobyte * 64;

// Returns how many unfinished children the run may have at one time without a further check.
int max_unchecked_children(const RunSpec& spec) {
  if (!spec.service) return spec.array || !spec.schedule.empty() ? 1 : 0;
  int replicas = spec.service->groups.empty() ? spec.service->replicas.most : 0;
  for (const ReplicaGroup& group : spec.service->groups) replicas += group.replicas.most;
  return replicas;
}

// Returns what a new run counts as. Memory is reserved for the children that it has yet to make, since making those
// cannot be refused.
Backlog backlog_of_new(const Submission& submission) {
  return {1, footprint_of(submission) * (1 + max_unchecked_children(submission.spec))};
}

Backlog backlog_of(const Run& run) {
  if (is_final(run.state.status)) return {};
  const Bytes own = footprint_of(*run.submission);
  if (!run.state.elements)
    return run.state.status == Status::pending ? Backlog{1, own} : Backlog{0, std::max(own - kOrdinaryRun, Bytes())};
  // While a parent has live children, they count as waiting and the parent does not.
  const int live = run.state.elements->live();
  Backlog backlog{live == 0 ? 1 : 0, own * (1 + std::max(max_unchecked_children(run.spec()) - live, 0))};
  if (run.state.serving && run.state.serving->fallback) backlog.memory += footprint_of(*run.state.serving->fallback);
  return backlog;
}

Backlog total_of(const State& state, const Key& key) {
  const auto found = state.backlogs.find(key);
  return found == state.backlogs.end() ? Backlog() : found->second;
}

struct Allowance {
  std::string who;
  Backlog has;
  Backlog limit;
  const char* setting = "";
};

Backlog limit_of(std::optional<int> stated, const Backlog& otherwise) {
  return {stated ? *stated : otherwise.waiting_runs,
          std::max(otherwise.memory, kMemoryPerAllowedRun * stated.value_or(0))};
}

std::array<Allowance, 2> allowances_of(const State& state, const Submission& submission) {
  const std::string& project = submission.project;
  const ProjectPolicy* policy = state.scheduler.policy_of(project);
  const Backlog of_user =
      limit_of(policy == nullptr ? std::nullopt : scheduler::user_quota(policy->limits, submission.user).waiting_runs,
               {kDefaultWaitingRunsPerUser, kBacklogMemoryPerUser});
  // A project's default never undoes what one of its users has been allowed.
  const Backlog of_project = limit_of(policy == nullptr ? std::nullopt : policy->limits.project.waiting_runs,
                                      {std::max<std::int64_t>(kDefaultWaitingRunsPerProject, of_user.waiting_runs),
                                       std::max(kBacklogMemoryPerProject, of_user.memory)});
  // A user's memory is counted across projects.
  const Backlog user_has{total_of(state, {project, submission.user}).waiting_runs,
                         total_of(state, {"", submission.user}).memory};
  return {Allowance{"user " + submission.user, user_has, of_user, "limits.per_user.waiting_runs"},
          Allowance{"project " + project, total_of(state, {project, ""}), of_project, "limits.waiting_runs"}};
}

}  // namespace

void update_backlog(State& state, Run& run) {
  const Backlog before = std::exchange(run.counted, backlog_of(run));
  if (before.waiting_runs == run.counted.waiting_runs && before.memory == run.counted.memory) return;
  const Submission& submission = *run.submission;
  for (const Key& key :
       {Key(submission.project, submission.user), Key(submission.project, ""), Key("", submission.user)}) {
    Backlog& total = state.backlogs[key];
    total.waiting_runs += run.counted.waiting_runs - before.waiting_runs;
    total.memory += run.counted.memory - before.memory;
    if (total.waiting_runs == 0 && total.memory == Bytes()) state.backlogs.erase(key);
  }
}

Result<> check_backlog(const State& state, const Submission& submission) {
  Backlog more = backlog_of_new(submission);
  const auto namesake = state.by_name.find({submission.project, submission.spec.name.value_or("")});
  if (namesake != state.by_name.end())
    more = {0, more.memory - backlog_of_new(*state.runs.at(namesake->second).submission).memory};
  for (const auto& [who, has, limit, setting] : allowances_of(state, submission)) {
    const auto refusal = [&, name = setting](const std::string& cause) {
      return fail(ErrorKind::conflict,
                  "{}; wait or stop some, submit many alike as one array, or ask an administrator to raise `{}` of "
                  "project {}",
                  cause, name, submission.project);
    };
    if (more.waiting_runs > 0 && has.waiting_runs + more.waiting_runs > limit.waiting_runs) {
      return refusal(fmt::format("{} has {} waiting, and the limit is {}", who, counted(has.waiting_runs, "run"),
                                 limit.waiting_runs));
    }
    if (more.memory > Bytes() && has.memory + more.memory > limit.memory) {
      return refusal(
          fmt::format("the runs of {} take {} of the server's memory, this needs {} more, and the limit is {}", who,
                      to_text(has.memory), to_text(more.memory), to_text(limit.memory)));
    }
  }
  return {};
}

bool lacks_memory_for_child(const State& state, const Run& array) {
  const Bytes each = footprint_of(*array.submission);
  if (array.state.elements->live() == 0 || each <= kOrdinaryRun) return false;
  // The array itself is counted again only at the end of the step.
  const Bytes more = each + backlog_of(array).memory - array.counted.memory;
  return std::ranges::any_of(allowances_of(state, *array.submission),
                             [&](const Allowance& own) { return own.has.memory + more > own.limit.memory; });
}

}  // namespace inspan::control
