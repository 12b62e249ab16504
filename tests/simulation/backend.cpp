// The cloud: it serves calls late or never, loses its replies, lists late, refuses, and takes machines away.
#include <algorithm>
#include <array>

#include "simulation/actions.h"
#include "simulation/checkers.h"
#include "simulation/sky.h"

namespace inspan::simulation {
namespace {

using namespace std::chrono_literals;

const BackendTraits& traits_of(const World& world) {
  return world.settings.backend_infos.at(kBackend).traits;
}

Time listed_until(World& world) {
  return world.now - Duration{world.random.below(traits_of(world).listing_lag.count())};
}

bool is_overdue(const World& world, const BackendCall& backend_call) {
  return world.now > backend_call.at + traits_of(world).call_limit;
}

void destroy(World& world, CloudMachine& vm) {
  vm.gone_at = vm.gone_at.value_or(world.now);
  vm.boots = false;
  for (Link& link : world.links) {
    if (link.instance != vm.instance.id) continue;
    link.machine = nullptr;
    link.agent_end_open = false;
    link.cut = true;
  }
  const auto is_its_machine = [&](const Machine& each) { return each.instance == vm.instance.id; };
  if (std::erase_if(world.machines, is_its_machine) == 0) return;
  std::erase_if(world.orphans,
                [&](const auto& orphan) { return world.store.attempts.at(orphan.first).node == vm.instance.node; });
}

const CloudMachine* holder_of(const World& world, const std::string& volume) {
  const auto holder = std::ranges::find_if(world.vms, [&](const CloudMachine& each) {
    return !each.gone_at && !each.late && std::ranges::count(each.instance.volume_ids, volume) > 0;
  });
  return holder == world.vms.end() ? nullptr : &*holder;
}

BackendAnswer create(World& world, const BackendCall& backend_call) {
  const Instance instance = testing::with_zone(backend_call.instance);
  for (const CloudMachine& same : world.vms) {
    if (same.instance.id != instance.id) continue;
    INSPAN_PROMISE(traits_of(world).idempotent, "{} is asked for twice, and so made twice", instance.node);
    return {.cloud_id = instance.id, .zone = same.instance.lease.offer.zone};
  }
  if (instance.lease.offer.zone.empty()) return {BackendAnswer::Kind::unavailable, "sold out"};
  const bool late = is_overdue(world, backend_call);
  for (const std::string& volume : instance.volume_ids) {
    INSPAN_PROMISE(late || (world.volumes.at(volume) && holder_of(world, volume) == nullptr),
                   "{} is made with a volume that is gone, or on another machine", instance.node);
  }
  if (late) world.count("machine made late");
  const bool boots = !late && (world.calm || !world.random.one_in(15));
  world.vms.push_back({instance, world.now, std::nullopt, boots, late});
  return {.cloud_id = instance.id, .zone = instance.lease.offer.zone};
}

BackendAnswer remove(World& world, const Instance& instance) {
  const Time as_of = listed_until(world);
  for (CloudMachine& each : world.vms) {
    if (testing::is_found(each, instance, as_of)) destroy(world, each);
  }
  return {};
}

BackendAnswer answer_to(World& world, const BackendCall& backend_call) {
  const VolumeRecord& volume = backend_call.volume;
  switch (backend_call.kind) {
    case BackendCall::Kind::create:
      return create(world, backend_call);
    case BackendCall::Kind::attach:
      return {};
    case BackendCall::Kind::remove:
      return remove(world, backend_call.instance);
    case BackendCall::Kind::list:
      return testing::listing_of(world.vms, listed_until(world));
    case BackendCall::Kind::create_volume:
      world.volumes.try_emplace(volume.id, true);
      return {.cloud_id = volume.id, .zone = volume.spec.region + "-a"};
    case BackendCall::Kind::remove_volume:
      INSPAN_PROMISE(holder_of(world, volume.cloud_id) == nullptr, "volume {} is deleted under a machine",
                     volume.key());
      world.volumes.at(volume.cloud_id) = false;
      return {};
  }
  return {};
}

std::string describe(const BackendCall& backend_call) {
  constexpr std::array kNames{"create", "attach", "remove", "list", "create volume", "remove volume"};
  return fmt::format("{} {}{}", kNames.at(static_cast<std::size_t>(backend_call.kind)), backend_call.instance.node,
                     backend_call.volume.project);
}

// `serve` does what the cloud does with the call, and gives what the server hears.
template <class Serve>
bool take_call(World& world, std::string_view how, Serve serve) {
  const Call* chosen = world.random.pick(world.calls);
  if (chosen == nullptr) return false;
  const Call call = *chosen;
  world.calls.remove_if([&](const Call& each) { return &each == chosen; });
  // Ids are made from the time, and no real call takes none.
  world.now += 1ms;
  const std::string what = describe(call.backend_call);
  world.note(fmt::format("the cloud {}: {}", how, what));
  const BackendAnswer answer = serve(call.backend_call);
  if (call.leader != world.store.leader) return true;
  world.letters.push_back({fmt::format("the answer to {}: {}", what, answer.message), [call, answer](World& later) {
                             control::on_backend_answer(later.engine(), call.backend_call, answer, later.now);
                           }});
  return true;
}

BackendAnswer no_answer() {
  return {BackendAnswer::Kind::unknown, "no answer"};
}

bool serve_call(World& world) {
  return take_call(world, "serves", [&](const BackendCall& backend_call) {
    const bool is_served = !is_overdue(world, backend_call) || backend_call.kind == BackendCall::Kind::create;
    return is_served ? answer_to(world, backend_call) : no_answer();
  });
}

bool lose_request(World& world) {
  return take_call(world, "never gets", [](const BackendCall& /*unused*/) { return no_answer(); });
}

bool lose_reply(World& world) {
  return take_call(world, "loses its reply to", [&](const BackendCall& backend_call) {
    answer_to(world, backend_call);
    return no_answer();
  });
}

bool refuse_call(World& world) {
  return take_call(world, "refuses", [&](const BackendCall& backend_call) {
    using enum BackendAnswer::Kind;
    return BackendAnswer{.kind = world.random.one_of({unavailable, unavailable, busy, denied}),
                         .message = "refused",
                         .zone = testing::with_zone(backend_call.instance).lease.offer.zone};
  });
}

bool boot(World& world) {
  CloudMachine* vm = world.random.pick(world.vms, [](const CloudMachine& each) { return each.boots; });
  if (vm == nullptr) return false;
  vm->boots = false;
  const Instance& instance = vm->instance;
  world.note(instance.node + " boots");
  const MachineType& sold = instance.lease.offer.machine;
  const Hardware bare{.cpus = sold.cpus, .memory = sold.memory, .container_engine = "Docker"};
  world.machines.push_back(
      {instance.node, instance.fleet, testing::with_gpus(bare, sold.gpus, sold.gpu, *sold.gpu_memory), instance.id});
  return true;
}

bool give_notice(World& world) {
  Machine* machine = world.random.pick(world.machines, [](const Machine& each) { return !each.instance.empty(); });
  if (machine == nullptr) return false;
  world.note("the cloud gives notice for " + machine->name);
  machine->reclaimed = true;
  if (machine->agent) machine->agent->sync.on_reclaimed();
  return true;
}

bool take_machine_away(World& world) {
  CloudMachine* vm = world.random.pick(world.vms, [](const CloudMachine& each) { return !each.gone_at; });
  if (vm == nullptr) return false;
  world.note("the cloud destroys " + vm->instance.node);
  destroy(world, *vm);
  return true;
}

}  // namespace

void add_backend(World& world) {
  if (!world.has_cloud) return;
  const BackendTraits traits{.idempotent = world.random.one_in(2),
                             .has_volumes = true,
                             .single_job = world.random.one_in(6),
                             .call_limit = 30s,
                             .listing_lag = world.random.one_of<Duration>({1s, 20s}),
                             .boot_limit = 3min};
  world.settings.backend_infos[kBackend] = {traits, testing::catalog_of(testing::usual_offers())};
}

std::vector<Action> backend_actions() {
  return {INSPAN_ACTION(work, 200, serve_call),      INSPAN_ACTION(work, 60, boot),
          INSPAN_ACTION(fault, 20, lose_request),    INSPAN_ACTION(fault, 20, lose_reply),
          INSPAN_ACTION(fault, 20, refuse_call),     INSPAN_ACTION(fault, 2, give_notice),
          INSPAN_ACTION(fault, 2, take_machine_away)};
}

}  // namespace inspan::simulation
