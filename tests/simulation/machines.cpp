// Nodes: the shell around each agent's AgentSync, their disks and processes, and how they fail.
#include "unit/core/machines.h"

#include <algorithm>
#include <utility>

#include "core/control/runs/delivery.h"
#include "simulation/actions.h"
#include "simulation/room.h"

namespace inspan::simulation {
namespace {

using testing::gigabytes;

Hardware node_with_four_gpus(Random& random) {
  return {.cpus = kCore * 32,
          .memory = gigabytes(128),
          .gpus = testing::machine(1, {}, 4).gpus,
          .container_engine = "Docker",
          .labels = {{"rack", random.one_of({"r1", "r1", "r2"})}}};
}

Hardware some_hardware(Random& random) {
  const int cores = random.one_of({2, 8, 32});
  const Hardware bare = testing::machine(cores, gigabytes(random.one_of({1, 16, 128})));
  const Hardware with_small_cards = testing::with_gpus(bare, random.one_of({0, 0, 2}), "T4", gigabytes(16));
  Hardware hardware = testing::with_gpus(with_small_cards, random.one_of({0, 1, 4, 4, 8}), "A100", gigabytes(80));
  const int blocks = random.one_of({1, 2, 4});
  if (random.one_in(3) && hardware.gpus.size() % blocks == 0) hardware.blocks = blocks;
  // Many are alike, so that cells have several nodes to go to.
  if (random.one_in(2)) return node_with_four_gpus(random);
  if (!random.one_in(4)) hardware.container_engine = "Docker";
  if (random.one_in(4)) {
    for (int port = 20'000; port < 29'000; port += 50) hardware.busy_ports.push_back(port);
  }
  return hardware;
}

Hardware own_hardware(World& world) {
  if (world.is_for_training) return node_with_four_gpus(world.random);
  Hardware hardware = some_hardware(world.random);
  if (world.has_pods)
    hardware.pods = world.random.one_of({PodMode::none, PodMode::beside, PodMode::beside, PodMode::only});
  return hardware;
}

// Its process is the kubelet's to start, and its attempt ends only once the server has said so.
bool is_pod(const World& world, const AttemptKey& key) {
  return world.store.runs.at(key.run).submission->origin.pod.has_value();
}

void end_on_disk(World& world, Machine& machine, const AttemptKey& key, ExitKind kind, std::optional<int> exit_code) {
  machine.disk.at(key).ending = ExitStatus{.kind = kind, .at = world.now, .exit_code = exit_code};
  if (machine.agent) machine.agent->changed.insert(key);
}

bool start_agent(World& world) {
  Machine* machine = world.random.pick(world.machines, [](const Machine& each) { return !each.agent; });
  if (machine == nullptr) return false;
  world.note(machine->name + " starts its agent");
  machine->keeps_leases |= world.random.one_in(4);  // It is upgraded under its jobs.
  Agent agent;
  for (const auto& [key, progress] : machine->disk) {
    if (!progress.ending && !progress.exit && !machine->processes.contains(key) && !is_pod(world, key)) {
      end_on_disk(world, *machine, key, ExitKind::interrupted, std::nullopt);
    }
    agent.sync.on_progress(key, progress);
  }
  agent.sync.on_conditions(machine->conditions);
  agent.sync.on_health(health_of(*machine));
  if (machine->reclaimed) agent.sync.on_reclaimed();
  agent.sync.update_clock(world.uptime());
  machine->agent = std::move(agent);
  return true;
}

void launch(World& world, Machine& machine, const AttemptKey& key) {
  const auto attempt = world.store.attempts.find(key);
  if (attempt == world.store.attempts.end() || attempt->second.node != machine.name) {
    violated(fmt::format("{} was told to run {}, which the store does not give it", machine.name, to_text(key)));
  }
  if (is_pod(world, key)) return;
  machine.disk.at(key).preparing.clear();
  std::optional<ExitStatus> failure = failure_to_start(world, machine, key);
  if (!failure) failure = failure_to_restore(world, key);
  if (failure) {
    machine.disk.at(key).ending = failure;
    machine.agent->changed.insert(key);
    return;
  }
  if (world.random.one_in(40)) return end_on_disk(world, machine, key, ExitKind::start_failed, std::nullopt);
  start_process(world, machine, key);
}

bool carry_out_order(World& world) {
  Machine* machine = world.random.pick(world.machines, [&](const Machine& each) {
    return world.is_awake(each) && !each.agent->due.empty() && each.sickness != Sickness::hung_disk;
  });
  if (machine == nullptr) return false;
  const auto [key, want, cause] = machine->agent->due.front();
  if (want == DesiredState::run && !machine->disk.contains(key)) {
    world.note(fmt::format("{} records {}", machine->name, to_text(key)));
    machine->disk[key].preparing = "pulling its image";
    if (world.random.one_in(2)) machine->agent->changed.insert(key);
    return true;
  }
  world.note(fmt::format("{} carries out: {} {}", machine->name, name_of(want), to_text(key)));
  machine->agent->due.pop_front();
  if (want == DesiredState::run) {
    launch(world, *machine, key);
  } else if (want == DesiredState::forget) {
    machine->disk.erase(key);
    machine->agent->changed.erase(key);
  } else if (const auto process = machine->processes.find(key); process != machine->processes.end()) {
    process->second.signal = std::max(process->second.signal, want);
    machine->disk.at(key).left_gang = process->second.fence.has_value();
    machine->agent->changed.insert(key);
  } else if (machine->disk.contains(key) && !machine->disk.at(key).ending && is_pod(world, key)) {
    end_on_disk(world, *machine, key, ExitKind::stopped, std::nullopt);
  }
  return true;
}

bool read_disk(World& world) {
  Machine* machine = world.random.pick(
      world.machines, [&](const Machine& each) { return world.is_awake(each) && !each.agent->changed.empty(); });
  if (machine == nullptr) return false;
  const AttemptKey key = *world.random.pick(machine->agent->changed);
  world.note(fmt::format("{} reads the record of {}", machine->name, to_text(key)));
  machine->agent->changed.erase(key);
  machine->agent->sync.on_progress(key, machine->disk.at(key));
  machine->agent->sync.update_clock(world.uptime());
  return true;
}

std::pair<ExitKind, int> some_end(World& world, const AttemptKey& key, const Process& process) {
  if (process.signal != DesiredState::run && !world.random.one_in(4)) return {ExitKind::stopped, 143};
  // Some runs fail every time, and must end all the same.
  if (key.run.value() % 16 == 0 || is_broken(world.store.runs.at(key.run).spec())) return {ExitKind::exited, 1};
  // One machine has a bad link, which fails most of the gangs that it joins.
  if (world.is_for_training && !world.calm && world.processes_on("n1").contains(key) && !world.random.one_in(8))
    return {ExitKind::exited, 2};
  // Others are never finished. The default would allow them too many attempts for a short simulation.
  const std::optional<Retry>& retry = world.store.runs.at(key.run).spec().retry;
  if (retry && (world.random.one_in(8) || (key.run.value() % 8 == 1 && retry->max_attempts)))
    return {ExitKind::exited, kUnfinishedExitCode};
  if (!world.random.one_in(5)) return {ExitKind::exited, 0};
  return {world.random.one_of({ExitKind::exited, ExitKind::out_of_memory, ExitKind::max_duration, ExitKind::disk_full}),
          137};
}

template <class Eligible>
bool end_process(World& world, Eligible is_due) {
  const auto eligible = [&](const auto& entry) {
    return (entry.second.signal == DesiredState::kill || !world.is_frozen(entry.second)) && is_due(entry);
  };
  Machine* machine = world.random.pick(
      world.machines, [&](const Machine& each) { return std::ranges::any_of(each.processes, eligible); });
  if (machine == nullptr) return false;
  const auto [key, process] = *world.random.pick(machine->processes, eligible);
  const auto [kind, code] = some_end(world, key, process);
  world.note(fmt::format("process {} on {} ends: {} {}", to_text(key), machine->name, name_of(kind), code));
  machine->processes.erase(key);
  if (!world.random.one_in(6)) save_files(world, *machine, key, true);
  machine->busy_at = world.uptime();
  if (!is_pod(world, key) && world.random.one_in(4)) {
    machine->disk.at(key).exit = ExitStatus{.kind = kind, .at = world.now, .exit_code = code};
    if (world.random.one_in(2)) {
      machine->disk.at(key).held_up = "its log waits on its node";
      machine->disk.at(key).log_is_stuck = true;
    }
    if (machine->agent) machine->agent->changed.insert(key);
  } else if (!is_pod(world, key)) {
    end_on_disk(world, *machine, key, kind, code);
  } else if (process.signal != DesiredState::run) {
    end_on_disk(world, *machine, key, ExitKind::stopped, std::nullopt);
  }
  if (code == 0) world.history.succeeded.insert(key);
  return true;
}

// The server gets the log of a job whose processes had ended before.
bool finish_delivery(World& world) {
  const auto delivers = [](const auto& entry) { return entry.second.exit.has_value(); };
  Machine* machine =
      world.random.pick(world.machines, [&](const Machine& each) { return std::ranges::any_of(each.disk, delivers); });
  if (machine == nullptr) return false;
  const AttemptKey key = world.random.pick(machine->disk, delivers)->first;
  world.note(fmt::format("{} delivers the log of {}", machine->name, to_text(key)));
  Progress& progress = machine->disk.at(key);
  progress.ending = std::exchange(progress.exit, std::nullopt);
  progress.held_up.clear();
  machine->busy_at = world.uptime();
  if (machine->agent) machine->agent->changed.insert(key);
  return true;
}

bool end_signalled_process(World& world) {
  return end_process(world, [](const auto& entry) { return entry.second.signal != DesiredState::run; });
}

// A third last long enough to see their node lost and back.
bool end_any_process(World& world) {
  return end_process(world, [&](const auto& entry) {
    const Duration age = world.now - world.store.attempts.at(entry.first).assigned_at;
    return !entry.second.stays &&
           (world.calm || entry.first.run.value() % 3 != 0 || age > 4 * world.settings.lost_after);
  });
}

bool crash_process(World& world) {
  return end_process(world, [](const auto& entry) { return entry.second.stays; });
}

void take_down_agent(World& world, Machine& machine) {
  if (Link* link = world.link_of(machine)) link->agent_end_open = false;
  machine.agent.reset();
}

Machine& take_down_agent(World& world, std::string_view cause) {
  Machine& machine = *world.random.pick(world.machines);
  world.note(fmt::format("{} {}", machine.name, cause));
  take_down_agent(world, machine);
  return machine;
}

bool crash_agent(World& world) {
  take_down_agent(world, "loses its agent");
  return true;
}

bool reboot(World& world) {
  take_down_agent(world, "reboots").processes.clear();
  return true;
}

bool die(World& world) {
  Machine& machine = take_down_agent(world, "dies");
  machine.processes.clear();
  isolate(world, machine);
  return true;
}

// Two gangs can each lose a node in this way, and then each hold the node that the other lacks.
bool half_lose_power(World& world) {
  const auto is_busy = [](const Machine& each) { return !each.processes.empty(); };
  if (!world.is_for_training || std::ranges::count_if(world.machines, is_busy) < 4) return false;
  world.note("every second machine dies");
  bool dies = world.random.one_in(2);
  for (Machine& machine : world.machines) {
    if (!std::exchange(dies, !dies)) continue;
    take_down_agent(world, machine);
    machine.processes.clear();
    isolate(world, machine);
  }
  return true;
}

bool wipe(World& world) {
  Machine& machine = take_down_agent(world, "is wiped");
  // Only the data folder may have gone. Without a lease, nothing would keep such a process from its successor.
  std::erase_if(world.orphans, [&](const auto& entry) { return world.is_frozen(entry.second); });
  for (const auto& [key, process] : machine.processes) {
    if (process.lease) world.orphans[key] = process;
  }
  machine.processes.clear();
  machine.disk.clear();
  machine.conditions.clear();
  ++machine.incarnation;
  return true;
}

// This happens under running jobs, and without a break in the connection.
bool change_compute_mode(World& world) {
  Machine* machine = world.random.pick(
      world.machines, [](const Machine& each) { return each.instance.empty() && !each.hardware.gpus.empty(); });
  if (machine == nullptr) return false;
  Gpu& gpu = *world.random.pick(machine->hardware.gpus);
  gpu.whole_only = gpu.whole_only.empty() ? "its compute mode" : "";
  world.note(fmt::format("{} of {} changes its compute mode", gpu.uuid, machine->name));
  if (machine->agent) machine->agent->sync.on_hardware(machine->hardware);
  return true;
}

bool change_hardware(World& world) {
  Machine& machine = take_down_agent(world, "loses its agent and, unless it is rented, changes its hardware");
  if (!machine.instance.empty()) return true;
  machine.hardware = own_hardware(world);
  machine.conditions.clear();
  return true;
}

void start_fence(World& world, Machine& machine, const AttemptKey& key) {
  Process& process = machine.processes.at(key);
  process.fence.emplace(key.job, world.store.size_of(key), world.uptime());
  if (machine.agent) process.fence->on_server_contact(machine.agent->contact_until);
  if (Link* link = world.link_of(machine)) link->lease.next_request = {};
}

}  // namespace

void start_process(World& world, Machine& machine, const AttemptKey& key) {
  const Grant& grant = world.store.attempts.at(key).grant;
  const RunSpec& spec = world.store.runs.at(key.run).spec();
  Taken taken;
  taken.add(grant);
  machine.processes[key] = {grant, taken.within(machine.hardware), spec.dev || (spec.service && !is_broken(spec))};
  if (world.store.attempts.at(key).leased && machine.keeps_leases) {
    AttemptLease& lease = machine.processes[key].lease.emplace();
    if (machine.agent && !World::is_doomed_by_order(machine, key))
      lease.renew(machine.agent->lease.as_renewal(), world.uptime());
    if (world.store.attempts.at(key).fenced) start_fence(world, machine, key);
  }
  restore_files(world, key);
  machine.disk.at(key).started_at = world.now;
  if (machine.agent) machine.agent->changed.insert(key);
  ++world.history.starts[key];
}

void add_machines(World& world) {
  const int count = world.is_for_training ? 4 : world.random.between(1, world.has_cloud ? 3 : 5);
  for (int i = 0; i < count; ++i) {
    const bool local = i == 0 && world.random.one_in(2);
    const std::string fleet(local ? kLocalFleet : world.random.one_of({"lab", "lab", "attic"}));
    world.machines.push_back({fmt::format("n{}", i), fleet, own_hardware(world)});
    world.machines.back().keeps_leases = !world.random.one_in(4);
    world.machines.back().supports_recovery = !world.random.one_in(8);
  }
}

std::vector<Action> machine_actions() {
  return {INSPAN_ACTION(work, 100, start_agent),
          INSPAN_ACTION(work, 600, carry_out_order),
          INSPAN_ACTION(work, 500, read_disk),
          INSPAN_ACTION(work, 100, end_signalled_process),
          INSPAN_ACTION(work, 80, end_any_process),
          INSPAN_ACTION(fault, 8, crash_agent),
          INSPAN_ACTION(fault, 2, reboot),
          INSPAN_ACTION(fault, 2, die),
          INSPAN_ACTION(fault, 100, half_lose_power),
          INSPAN_ACTION(fault, 2, wipe),
          INSPAN_ACTION(fault, 2, change_hardware),
          INSPAN_ACTION(fault, 1, change_compute_mode),
          INSPAN_ACTION(fault, 4, crash_process),
          INSPAN_ACTION(work, 40, finish_delivery)};
}

}  // namespace inspan::simulation
