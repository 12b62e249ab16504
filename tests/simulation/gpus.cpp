// GPUs that fail or are used by outsiders, and the administrators who set them aside and return them.
#include <algorithm>

#include "simulation/actions.h"

namespace inspan::simulation {
namespace {

void report_gpus_to_agent(Machine& machine) {
  std::erase_if(machine.conditions, [](const GpuCondition& gpu) { return gpu == GpuCondition{gpu.uuid}; });
  if (machine.agent) machine.agent->sync.on_conditions(machine.conditions);
}

template <class Change>
bool change_gpu(World& world, std::string_view what, Change change) {
  Machine* machine = world.random.pick(world.machines, [](const Machine& each) { return !each.hardware.gpus.empty(); });
  if (machine == nullptr) return false;
  const std::string& uuid = world.random.pick(machine->hardware.gpus)->uuid;
  world.note(fmt::format("{} of {} {}", uuid, machine->name, what));
  const auto known = std::ranges::find(machine->conditions, uuid, &GpuCondition::uuid);
  change(known != machine->conditions.end() ? *known : machine->conditions.emplace_back(GpuCondition{uuid}));
  report_gpus_to_agent(*machine);
  return true;
}

bool fail_gpu(World& world) {
  return change_gpu(world, "fails", [&](GpuCondition& gpu) { gpu.fault = GpuFault{world.now, "Xid 79"}; });
}

bool start_outage(World& world) {
  return change_gpu(world, "is tested, or falls silent", [&](GpuCondition& gpu) {
    gpu.outage = world.random.one_of({GpuOutage{"its self-test", true}, GpuOutage{"it does not answer"}});
  });
}

bool end_outages(World& world) {
  Machine* machine = world.random.pick(world.machines, [](const Machine& each) {
    return std::ranges::any_of(each.conditions, [](const GpuCondition& gpu) { return gpu.outage.has_value(); });
  });
  if (machine == nullptr) return false;
  world.note("the outages end on " + machine->name);
  for (GpuCondition& gpu : machine->conditions) gpu.outage.reset();
  report_gpus_to_agent(*machine);
  return true;
}

bool start_outsider(World& world) {
  return change_gpu(world, "is used by an outsider", [&](GpuCondition& gpu) {
    gpu.outsiders = {{7, "python", "eve", world.random.one_of({kMegabyte * 200, kGigabyte * 12})}};
  });
}

bool end_outsiders(World& world) {
  Machine* machine = world.random.pick(world.machines, [](const Machine& each) {
    return std::ranges::any_of(each.conditions, [](const GpuCondition& gpu) { return !gpu.outsiders.empty(); });
  });
  if (machine == nullptr) return false;
  world.note("the outsiders leave " + machine->name);
  for (GpuCondition& gpu : machine->conditions) {
    if (!are_negligible(std::exchange(gpu.outsiders, {}))) machine->busy_at = world.uptime();
  }
  report_gpus_to_agent(*machine);
  return true;
}

// Some are still set aside at the end.
bool set_aside(World& world, bool draining) {
  const auto* node = world.server ? world.random.pick(world.store.nodes) : nullptr;
  if (node == nullptr) return false;
  const Node& record = node->second;
  const Gpu* gpu = world.random.pick(
      record.hardware.gpus, [&](const Gpu& each) { return record.why_set_aside(each.uuid).has_value() != draining; });
  if (gpu == nullptr) return false;
  world.note(fmt::format("an administrator {} {} of {}", draining ? "drains" : "returns", gpu->uuid, record.name));
  std::ignore = control::on_drain_gpu(world.engine(), record.name, gpu->index, draining, "root", world.now);
  return true;
}

bool drain_gpu(World& world) {
  return set_aside(world, true);
}

bool return_gpu(World& world) {
  return set_aside(world, false);
}

}  // namespace

std::vector<Action> gpu_actions() {
  return {INSPAN_ACTION(fault, 3, fail_gpu),     INSPAN_ACTION(fault, 2, start_outsider),
          INSPAN_ACTION(work, 6, end_outsiders), INSPAN_ACTION(fault, 2, start_outage),
          INSPAN_ACTION(work, 6, end_outages),   INSPAN_ACTION(fault, 1, drain_gpu),
          INSPAN_ACTION(load, 20, return_gpu)};
}

}  // namespace inspan::simulation
