// Checkers of rented machines and volumes: what the cloud has, against what is on record.
#include <algorithm>

#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

void what_exists_is_on_record(const World& world) {
  const Store& store = world.store;
  for (const CloudMachine& vm : world.vms) {
    if (vm.gone_at || vm.late) continue;
    const Instance& instance = vm.instance;
    INSPAN_PROMISE(store.instances.contains(instance.id) && store.fleets.contains(instance.fleet),
                   "{} exists, and it or its fleet is not on record", instance.node);
  }
  for (const auto& volume : world.volumes) {
    const auto is_it = [&](const auto& entry) { return entry.second.id == volume.first; };
    INSPAN_PROMISE(!volume.second || std::ranges::any_of(store.volumes, is_it), "volume {} exists and is not on record",
                   volume.first);
  }
}

// Another checker asks whether an attempt was given up with cause.
void a_busy_machine_is_not_given_back(const World& world) {
  for (const Machine& machine : world.machines) {
    const auto instance = world.store.instances.find(machine.instance);
    if (world.store.admits(machine.instance) ||
        (instance != world.store.instances.end() && instance->second.keeps_node))
      continue;
    for (const auto& [key, process] : machine.processes)
      INSPAN_PROMISE(world.store.abandoned.contains(key), "{} is given back under {}", machine.name, to_text(key));
  }
}

void rented_nodes_are_the_rentals_that_joined(const World& world) {
  std::set<std::string_view> joined;
  std::set<std::string_view> leased;
  for (const auto& [id, instance] : world.store.instances) {
    if (instance.stage == InstanceStage::joined || (instance.keeps_node && world.store.nodes.contains(instance.node)))
      joined.insert(instance.node);
  }
  for (const auto& [name, node] : world.store.nodes) {
    if (node.hardware.lease) leased.insert(name);
  }
  INSPAN_PROMISE(joined == leased, "{} rentals have joined, and there are {} rented nodes", joined.size(),
                 leased.size());
}

void a_fleet_grows_only_to_its_maximum(const World& world) {
  const Store& store = world.store;
  for (const std::string& name : store.just_grown) {
    const FleetRecord& fleet = store.fleets.at(name);
    const auto size = std::ranges::count(store.instances, name, [](const auto& entry) { return entry.second.fleet; });
    INSPAN_PROMISE(!fleet.deleted && size <= fleet.spec.nodes.max, "fleet {} grows to {}, past its maximum", name,
                   size);
  }
}

}  // namespace

void check_rentals(const World& world) {
  for (const auto check : {what_exists_is_on_record, a_busy_machine_is_not_given_back,
                           rented_nodes_are_the_rentals_that_joined, a_fleet_grows_only_to_its_maximum}) {
    check(world);
  }
}

void check_backend_calls(const World& world, const std::vector<BackendCall>& backend_calls) {
  const Store& store = world.store;
  for (const BackendCall& backend_call : backend_calls) {
    const Instance& instance = backend_call.instance;
    INSPAN_PROMISE(!store.restored_from || backend_call.kind == BackendCall::Kind::list,
                   "a paused cluster calls its backend");
    INSPAN_PROMISE(backend_call.kind != BackendCall::Kind::create || store.instances.contains(instance.id),
                   "{} is asked for and is not on record", instance.node);
    INSPAN_PROMISE(backend_call.kind != BackendCall::Kind::remove || !store.admits(instance.id),
                   "{} is deleted before it has been given back", instance.node);
  }
}

void check_nothing_is_rented(const World& world) {
  const Store& store = world.store;
  for (const CloudMachine& vm : world.vms) INSPAN_PROMISE(vm.gone_at, "{} is left", vm.instance.node);
  INSPAN_PROMISE(store.instances.empty(), "{} is gone and still on record", store.instances.begin()->second.node);
  for (const auto& [name, fleet] : store.fleets) INSPAN_PROMISE(!fleet.deleted, "deleted fleet {} is left", name);
  for (const auto& [key, volume] : store.volumes) {
    INSPAN_PROMISE(volume.status == VolumeStatus::failed ||
                       (volume.status == VolumeStatus::ready && world.volumes.at(volume.cloud_id)),
                   "volume {} is {}, or gone", key, name_of(volume.status));
  }
}

}  // namespace inspan::simulation
