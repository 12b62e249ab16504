// Gangs' fences as the supervisors keep them, the partitions that they must outlast, and the promises that they are
// for.
#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "simulation/actions.h"
#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

struct FencedJob {
  AttemptKey key;
  Process* process = nullptr;
  Machine* machine = nullptr;  // null for an orphan
};
using Gang = std::map<int, FencedJob>;

std::map<RunAttempt, Gang> fenced_gangs(World& world) {
  std::map<RunAttempt, Gang> gangs;
  const auto add = [&](std::map<AttemptKey, Process>& processes, Machine* machine) {
    for (auto& [key, process] : processes) {
      if (process.fence) gangs[{key.run, key.number}][key.job] = {key, &process, machine};
    }
  };
  for (Machine& machine : world.machines) add(machine.processes, &machine);
  add(world.orphans, nullptr);
  return gangs;
}

// Whether the job would answer its peers, unless it is frozen.
bool is_in_touch(const World& world, const FencedJob& job) {
  return job.process->signal == DesiredState::run &&
         (job.machine == nullptr || job.machine->without_peers_until <= world.uptime());
}

void exchange_heartbeats(const World& world, const Gang& gang) {
  const auto answers = [&](const FencedJob& job) { return is_in_touch(world, job) && !world.is_frozen(*job.process); };
  if (!gang.contains(0) || !answers(gang.at(0))) return;
  const Duration now = world.uptime();
  GangFence& master = *gang.at(0).process->fence;
  for (const auto& [rank, job] : gang) {
    if (rank == 0 || !answers(job)) continue;
    GangFence& worker = *job.process->fence;
    master.on_heartbeat(rank, worker.heartbeat_for(0, now), now);
    worker.on_heartbeat(0, master.heartbeat_for(rank, now), now);
    master.on_heartbeat(rank, worker.heartbeat_for(0, now), now);
  }
}

void report_unreachable(World& world, const FencedJob& job) {
  const std::vector<int> ranks = job.process->fence->unreachable(world.uptime());
  for (const int rank : ranks) world.history.unreachable.insert({job.key.run, rank, job.key.number});
  if (job.machine == nullptr || std::exchange(job.machine->disk.at(job.key).unreachable, ranks) == ranks) return;
  if (job.machine->agent) job.machine->agent->changed.insert(job.key);
}

// So a cut between the server and any nodes but one stops nothing, however long it lasts.
void a_gang_works_while_it_is_whole_and_one_job_has_the_server(World& world, const RunAttempt& id, const Gang& gang) {
  const Duration soon = world.uptime() + kGangHeartbeatInterval * 3;
  const auto is_present = [&](const auto& entry) { return is_in_touch(world, entry.second); };
  const auto has_server = [&](const auto& entry) { return entry.second.process->fence->has_server(soon); };
  const auto works = [&](const auto& entry) {
    const Process& process = *entry.second.process;
    return !world.is_frozen(process) && process.fence->unreachable(world.uptime()).empty();
  };
  if (std::ssize(gang) < world.store.size_of(gang.begin()->second.key) || !std::ranges::all_of(gang, is_present) ||
      std::ranges::none_of(gang, has_server)) {
    world.history.working.erase(id);
    return;
  }
  INSPAN_PROMISE(!world.history.working.contains(id) || std::ranges::all_of(gang, works),
                 "a job of run {} is frozen or missed, though its gang is whole", id.first);
  if (std::ranges::all_of(gang, has_server) && std::ranges::all_of(gang, works)) world.history.working.insert(id);
}

// Returns whether there are fenced jobs for which anything can still change.
bool beat(World& world) {
  const std::map<RunAttempt, Gang> gangs = fenced_gangs(world);
  for (const auto& [id, gang] : gangs) {
    for (const auto& [rank, job] : gang) {
      const bool is_frozen = world.is_frozen(*job.process);
      const bool has_lease = job.process->lease->holds(world.uptime());
      if (!std::exchange(job.process->awaits_thaw, is_frozen) && is_frozen && has_lease)
        world.count("fenced job frozen before its lease ended");
      if (!is_frozen && !has_lease) world.count("fenced job running past its lease");
    }
  }
  for (Link& link : world.links) renew_promptly(world, link);
  bool is_active = false;
  for (const auto& [id, gang] : gangs) {
    exchange_heartbeats(world, gang);
    for (const auto& [rank, job] : gang) {
      report_unreachable(world, job);
      is_active |= job.machine != nullptr || !world.is_frozen(*job.process);
    }
    a_gang_works_while_it_is_whole_and_one_job_has_the_server(world, id, gang);
  }
  return is_active;
}

// A node that is removed, or comes back empty, ends its attempts at once. It is then the next attempt that waits.
bool has_peer_ended_by_force(const World& world, const Changes& changes, RunId run) {
  const auto is_orphan = [&](const auto& entry) { return entry.first.run == run; };
  const auto is_removed = [&](const Attempt& job) {
    return job.key.run == run && !job.live() && job.progress.ending->detail.find("is gone") != std::string::npos;
  };
  return std::ranges::any_of(world.orphans, is_orphan) || std::ranges::any_of(changes.attempts, is_removed) ||
         std::ranges::any_of(world.store.runs.at(run).jobs, is_removed);
}

Machine* machine_of_fenced_job(World& world) {
  return world.random.pick(world.machines, [](const Machine& each) {
    return std::ranges::any_of(each.processes, [](const auto& entry) { return entry.second.fence.has_value(); });
  });
}

bool cut_from_server(World& world) {
  Machine* machine = machine_of_fenced_job(world);
  if (machine != nullptr) isolate(world, *machine);
  return machine != nullptr;
}

bool cut_from_peers(World& world) {
  Machine* machine = machine_of_fenced_job(world);
  if (machine == nullptr) return false;
  const Duration time{world.random.below(world.settings.lost_after.count())};
  world.note(fmt::format("{} loses its peers for {}", machine->name, to_text(time)));
  machine->without_peers_until = world.uptime() + time;
  if (!world.random.one_in(4)) isolate(world, *machine);
  return true;
}

}  // namespace

void pass_time_until(World& world, Time until) {
  while (beat(world) && world.now + kGangHeartbeatInterval < until) world.now += kGangHeartbeatInterval;
  world.now = until;
  beat(world);
}

void check_fences(const World& world, const Changes& changes) {
  for (const Attempt& attempt : changes.attempts) {
    if (!attempt.fenced || attempt.live()) continue;
    const std::string& detail = attempt.progress.ending->detail;
    const auto& processes = world.processes_on(attempt.node);
    const auto process = processes.find(attempt.key);
    if (process == processes.end() || !(detail.starts_with("neither the server") || detail.ends_with("was lost")))
      continue;
    const auto run = std::ranges::find(changes.runs, attempt.key.run, [](const auto& entry) { return entry.first; });
    const std::optional<Outcome>& verdict = run->second.verdict;
    const bool is_last_try = is_final(run->second.status) || (verdict && verdict->setback != RetryCause::interruption);
    INSPAN_PROMISE(world.ignores_leases || world.is_frozen(process->second) || is_last_try ||
                       has_peer_ended_by_force(world, changes, attempt.key.run),
                   "{} is given up, and is not frozen", to_text(attempt.key));
  }
}

std::vector<Action> fence_actions() {
  return {INSPAN_ACTION(fault, 12, cut_from_server), INSPAN_ACTION(fault, 20, cut_from_peers)};
}

}  // namespace inspan::simulation
