// Nodes that cannot start jobs, with or without knowing it, and a member who submits more than their limit allows.
#include <algorithm>
#include <utility>

#include "core/control/runs/backlog.h"
#include "simulation/actions.h"
#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

constexpr const char* kCause = "the node is sick";

void tell_agent(Machine& machine) {
  if (machine.agent) machine.agent->sync.on_health(health_of(machine));
}

bool fall_sick(World& world) {
  Machine* machine = world.random.pick(
      world.machines, [](const Machine& each) { return each.instance.empty() && each.sickness == Sickness::none; });
  if (machine == nullptr) return false;
  machine->sickness = world.random.one_of({Sickness::unnoticed, Sickness::reported, Sickness::hung_disk});
  world.note(fmt::format("{} falls sick in way {}", machine->name, static_cast<int>(machine->sickness)));
  tell_agent(*machine);
  return true;
}

// The starts that have waited for the disk then fail.
bool notice_hung_disk(World& world) {
  Machine* machine = world.random.pick(world.machines, [&](const Machine& each) {
    return each.sickness == Sickness::hung_disk && world.is_awake(each);
  });
  if (machine == nullptr) return false;
  world.note(machine->name + " finds that its disk hangs");
  machine->sickness = Sickness::reported;
  tell_agent(*machine);
  return true;
}

bool heal(World& world) {
  Machine* machine =
      world.random.pick(world.machines, [](const Machine& each) { return each.sickness != Sickness::none; });
  if (machine == nullptr) return false;
  world.note(machine->name + " is mended");
  machine->sickness = Sickness::none;
  tell_agent(*machine);
  return true;
}

// The member is in a project of their own, whose limit no administrator changes. Each run waits for a fleet in vain.
bool flood_queue(World& world) {
  constexpr int kLimit = 2;
  if (!world.is_between_steps() || world.store.restored_from || !world.has_projects) return false;
  world.note("a greedy member submits in a loop");
  ProjectPolicy terms{"greedy"};
  terms.limits.per_user.waiting_runs = kLimit;
  if (!control::on_projects(world.engine(), {terms}, "root", world.now)) return true;
  const RunSpec spec{.commands = {"true"}, .retry = Retry{.duration = std::chrono::seconds(40)}, .fleets = {"nowhere"}};
  control::State& state = world.engine();
  for (int tries = 0; tries < 5 * kLimit; ++tries) {
    const Result<RunId> id = control::on_submit(state, {.project = "greedy", .user = "eve", .spec = spec}, world.now);
    if (!id) world.count("greedy member refused");
  }
  const auto is_greedy = [](const auto& entry) { return entry.second.submission->project == "greedy"; };
  INSPAN_PROMISE(std::ranges::count_if(state.runs, is_greedy) <= kLimit, "a member has more runs waiting than allowed");
  return true;
}

void an_unhealthy_node_gets_no_work(const World& world) {
  for (const AttemptKey& key : world.store.just_placed) {
    if (world.history.found.contains(key)) continue;
    const Attempt& attempt = world.store.attempts.at(key);
    INSPAN_PROMISE(!world.store.nodes.at(attempt.node).is_unhealthy(), "{} is placed on {}, which is unhealthy",
                   to_text(key), attempt.node);
  }
}

void a_locked_out_user_starts_nothing(const World& world) {
  for (const AttemptKey& key : world.store.just_placed) {
    INSPAN_PROMISE(world.history.found.contains(key) || world.store.runs.at(key.run).state.barred.empty(),
                   "{} is placed though its user is disabled", to_text(key));
  }
}

// A run that fails to start again and again is given up, whoever is at fault.
void no_run_fails_for_one_sick_start(const World& world) {
  for (const RunId id : world.store.just_changed) {
    const Run& run = world.store.runs.at(id);
    if (run.state.status != Status::failed || run.jobs.empty() || !run.state.reason.ends_with(kCause)) continue;
    const RunId parent = run.submission->origin.parent.value_or(id);
    const std::set<RunId>& stopped = world.history.stops_asked;
    INSPAN_PROMISE(run.jobs.front().key.number > 1 || run.jobs.size() > 1 || run.state.replica ||
                       stopped.contains(id) || stopped.contains(parent),
                   "run {} has failed for its node's fault", id);
  }
}

void backlogs_equal_a_recount(const World& world) {
  control::State fresh;
  for (const RunId id : world.store.live) {
    Run run = world.store.runs.at(id);
    run.counted = {};
    control::update_backlog(fresh, run);
  }
  const auto same = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.waiting_runs == b.second.waiting_runs && a.second.memory == b.second.memory;
  };
  INSPAN_PROMISE(std::ranges::equal(fresh.backlogs, world.server->state.backlogs, same),
                 "the backlogs differ from a recount");
}

}  // namespace

NodeHealth health_of(const Machine& machine) {
  return machine.sickness == Sickness::reported ? NodeHealth{{{"disk", kCause}}} : NodeHealth();
}

TrialResult trial_of(const Machine& machine, std::int64_t id) {
  return {id, machine.sickness == Sickness::none ? std::nullopt : std::optional<std::string>(kCause)};
}

std::optional<ExitStatus> failure_to_start(const World& world, const Machine& machine, const AttemptKey& key) {
  // Some tasks fail everywhere in a way that looks like the node's fault, and must end all the same.
  const bool fails_everywhere = key.run.value() % 29 == 0 && !world.store.runs.at(key.run).state.replica;
  if (machine.sickness == Sickness::none && !fails_everywhere) return std::nullopt;
  return ExitStatus{.kind = ExitKind::start_failed, .at = world.now, .detail = kCause, .culprit = Culprit::node};
}

void check_health(const World& world) {
  for (const auto check : {an_unhealthy_node_gets_no_work, a_locked_out_user_starts_nothing,
                           no_run_fails_for_one_sick_start, backlogs_equal_a_recount})
    check(world);
}

std::vector<Action> sickness_actions() {
  return {INSPAN_ACTION(fault, 4, fall_sick), INSPAN_ACTION(work, 20, notice_hung_disk), INSPAN_ACTION(work, 6, heal),
          INSPAN_ACTION(fault, 1, flood_queue)};
}

}  // namespace inspan::simulation
