#include "core/control/cloud/scaling.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/failed_machines.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/reconciliation.h"
#include "core/control/cloud/renting.h"
#include "core/control/cloud/volumes.h"
#include "core/control/journal.h"
#include "core/control/nodes/gpus.h"
#include "core/control/nodes/nodes.h"
#include "core/control/runs/failed_starts.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// A review waits this long (a debounce), so that runs that come together are planned for together.
constexpr Duration kReviewDelay = 40ms;

// A machine is cancelled only after this long, so that a queue that empties for a moment does not cancel it and request
// it again.
constexpr Duration kCancelAfter = 3s;

// For this long, nothing is rented in place of a node that has gone silent, as all nodes do when the server restarts.
constexpr Duration kReconnectGracePeriod = 30s;

using Members = std::vector<InstanceState*>;

NodeState* node_of(State& state, const InstanceState& instance) {
  return instance.record.stage == InstanceStage::joined ? &state.nodes.at(instance.record.node) : nullptr;
}

bool is_empty(const State& state, const NodeState& node) {
  const scheduler::NodeIndex& node_index = state.scheduler.node_index();
  return node.attempts.empty() && node.strays.empty() &&
         node_index.node(*node_index.find(node.record.name)).allocations.empty();
}

int max_size_of(const FleetRecord& fleet) {
  return fleet.deleted ? 0 : fleet.spec.nodes.max.value_or(kMaxFleetSize);
}

int min_size_of(const FleetRecord& fleet) {
  return fleet.deleted ? 0 : std::max(fleet.spec.nodes.min, fleet.owed);
}

// Returns whether the node is held for a run, or its last run is a gang that is about to be tried again. Such a node is
// kept meanwhile.
bool awaits_gang(const State& state, const NodeState& node, Time now) {
  if (state.scheduler.is_held(node.record.name)) return true;
  const auto run = state.runs.find(node.last_run);
  if (run == state.runs.end() || !run->second.spec().is_gang() || !run->second.spec().retry) return false;
  const RunState& own = run->second.state;
  if (own.status == Status::pending) return own.queued_at > now && own.queued_at <= now + 2min;
  return own.verdict && own.verdict->setback;
}

std::string release_reason(const Cloud& cloud, const InstanceState& instance, const NodeState* node, Time now) {
  const Instance& record = instance.record;
  const FleetRecord& fleet = cloud.fleets.at(record.fleet);
  if (fleet.deleted) return "its fleet was deleted";
  if (!cloud.market.allows(fleet.spec, record.lease.offer)) return "its fleet no longer allows such a machine";
  if (node != nullptr && node->reclaimed) return "its cloud is taking it back";
  if (instance.defect) return *instance.defect;
  if (node != nullptr && node->record.spent) return "its one job has ended";
  if (cloud.to_drain.contains(record.node)) return "a waiting run needs its place in the fleet";
  if (node == nullptr || node->retiring) return "its fleet is above its maximum";
  if (cloud.in_the_way.contains(record.node)) return "a waiting run needs its place in the fleet, or its volume";
  return "it was idle for " +
         to_text(std::chrono::floor<std::chrono::seconds>(node->idle_duration(now).value_or(Duration())));
}

// Returns when the warm-up ends, in which a rented machine's GPUs are expected to get over any outage. Returns nothing
// if they have none.
std::optional<Time> warm_up_end(const State& state, const NodeState& node) {
  const auto has_outage = [](const GpuCondition& gpu) { return gpu.outage.has_value(); };
  if (std::ranges::none_of(node.record.conditions, has_outage)) return std::nullopt;
  const InstanceState* instance = state.cloud.instance_of(node.record.name);
  return instance == nullptr ? std::nullopt
                             : std::optional(instance->stage_since + warm_up_of(state, instance->record));
}

// Hides transient outages from the autoscaler's copy of the scheduler. Then nothing is rented in place of a GPU that is
// only being tested, and its machine is not given back for being idle.
void ignore_transient_outages(const State& state, const NodeState& node, scheduler::Scheduler& sandbox, Time now) {
  const bool is_new = now < warm_up_end(state, node);
  const auto will_pass = [&](const GpuCondition& gpu) { return gpu.outage && (gpu.outage->routine || is_new); };
  if (!node.connected || std::ranges::none_of(node.record.conditions, will_pass)) return;
  Node afterwards = node.record;
  for (GpuCondition& gpu : afterwards.conditions) {
    if (will_pass(gpu)) gpu.outage.reset();
  }
  withhold_gpus(sandbox, afterwards, now);
}

// Nothing is rented in place of a new, unhealthy machine until it has been judged, or each such machine would bring the
// next.
bool may_yet_recover(const Cloud& cloud, const NodeState& node) {
  const InstanceState* instance = node.record.is_unhealthy() ? cloud.instance_of(node.record.name) : nullptr;
  return instance != nullptr && instance->record.suspicion && instance->defective_since && node.attempts.empty();
}

// Returns the run that an idle machine was rented for and that still waits, as when the machine is not what it was sold
// as.
const Run* run_left_waiting(const State& state, const InstanceState& instance, const NodeState& node) {
  if (node.last_run.is_set() || node.retiring || state.cloud.in_the_way.contains(node.record.name)) return nullptr;
  for (const RunId id : instance.rented_for) {
    const auto found = state.runs.find(id);
    if (found == state.runs.end() || found->second.state.status != Status::pending) continue;
    const Run& run = found->second;
    if (run.jobs.empty() || run.jobs.front().assigned_at < instance.record.requested_at) return &run;
  }
  return nullptr;
}

// One pass of `review_fleets`, with the counts that its phases share.
struct FleetReview {
  State& state;
  Time now;
  Cloud& cloud = state.cloud;
  std::map<std::string, Members> staying;  // By fleet: the machines that it has a place for, the cheapest first.
  std::map<std::string, int> machines;     // By fleet: the number of machines that may exist.

  // Retires the machines that the fleet has no place for. Past the maximum, machines that have not joined go first,
  // then idle ones, and the dearest first among each.
  void mark_surplus(const FleetRecord& fleet, Members members) {
    const auto is_spent = [&](InstanceState* instance) {
      const NodeState* node = node_of(state, *instance);
      const InstanceSpec& lease = instance->record.lease;
      if (node == nullptr) return !cloud.market.allows(fleet.spec, lease.offer);
      if (!instance->allowed_by_fleet) instance->allowed_by_fleet = cloud.market.allows(fleet.spec, lease.offer);
      return !*instance->allowed_by_fleet || node->reclaimed || node->record.spent || instance->defect ||
             cloud.to_drain.contains(node->record.name);
    };
    const auto rank = [&](const InstanceState* instance) {
      const NodeState* node = node_of(state, *instance);
      return std::tuple(node == nullptr, node != nullptr && is_empty(state, *node), node != nullptr && node->retiring,
                        instance->record.lease.offer.price);
    };
    if (std::ssize(members) > max_size_of(fleet)) std::ranges::stable_sort(members, {}, rank);
    Members& kept = staying[fleet.spec.name];
    for (InstanceState* instance : members) {
      const bool stays = std::ssize(kept) < max_size_of(fleet) && !is_spent(instance);
      if (stays) kept.push_back(instance);
      NodeState* node = node_of(state, *instance);
      if (node == nullptr && !stays)
        release_instance(state, *instance, release_reason(cloud, *instance, node, now), now);
      if (node != nullptr && std::exchange(node->retiring, !stays) != !stays) update_schedulability(state, *node, now);
    }
    std::ranges::stable_sort(kept, {}, [](const InstanceState* instance) {
      return std::pair(instance->record.lease.offer.price, instance->record.stage != InstanceStage::joined);
    });
  }

  // Opens the nodes that were rented for a gang together, or smaller runs would take each node as it joined.
  void open_for_gangs() {
    std::set<RunId> incomplete;
    for (const auto& [id, instance] : cloud.instances) {
      if (instance.awaits_peers && instance.record.stage < InstanceStage::joined)
        incomplete.insert(instance.rented_for.front());
    }
    for (auto& [id, instance] : cloud.instances) {
      if (!instance.awaits_peers) continue;
      const auto gang = state.runs.find(instance.rented_for.front());
      instance.awaits_peers =
          gang != state.runs.end() && gang->second.state.status == Status::pending && incomplete.contains(gang->first);
      if (const NodeState* node = node_of(state, instance)) update_schedulability(state, *node, now);
    }
  }

  void count_instances() {
    std::map<std::string, Members> members;
    for (auto& [id, instance] : cloud.instances) {
      check_instance(state, instance, now);
      ++machines[instance.record.fleet];
      if (instance.record.stage != InstanceStage::deleting) members[instance.record.fleet].push_back(&instance);
    }
    for (auto next = cloud.fleets.begin(); next != cloud.fleets.end();) {
      const auto& [name, fleet] = *next++;
      mark_surplus(fleet, std::move(members[name]));
      if (!fleet.deleted || machines[name] > 0) continue;
      cloud.changed_fleets.insert(name);
      cloud.fleets.erase(cloud.fleets.find(name));
    }
  }

  // A machine that is being deleted still counts, so that a fleet never has more than its maximum.
  InstanceState* launch(const autoscaler::Launch& wanted) {
    FleetRecord& fleet = cloud.fleets.at(wanted.fleet);
    if (machines[wanted.fleet] >= max_size_of(fleet)) return nullptr;
    ++machines[wanted.fleet];
    return &request_instance(state, fleet, wanted, now);
  }

  void launch_to_minimum(FleetRecord& fleet) {
    Members& members = staying[fleet.spec.name];
    const auto has_joined = [](const InstanceState* instance) {
      return instance->record.stage == InstanceStage::joined;
    };
    if (fleet.owed > 0 && std::ranges::count_if(members, has_joined) >= fleet.owed) {
      fleet.owed = 0;
      cloud.changed_fleets.insert(fleet.spec.name);
    }
    while (!fleet.suspended_at && std::ssize(members) < min_size_of(fleet)) {
      autoscaler::OfferSearch query{fleet.spec.name};
      if (fleet.spec.cluster && !members.empty())
        query.site = autoscaler::Site::of(members.front()->record.lease.offer);
      const autoscaler::Choices choices = cloud.market.choices(query);
      if (choices.empty()) return;
      InstanceSpec lease{choices.front()->offer};
      const BackendTraits& traits = cloud.market.backend_infos().at(lease.offer.backend).traits;
      lease.single_job = traits.single_job;
      lease.image = traits.pod_image;
      if (traits.sizes_disk)
        lease.offer.machine.disk = fleet.spec.resources.disk.value_or(Range<Bytes>{}).min.value_or(kGigabyte * 100);
      InstanceState* instance = launch(
          {.fleet = fleet.spec.name, .instance_spec = std::move(lease), .max_price = fleet.spec.sourcing.max_price});
      if (instance == nullptr) return;
      members.push_back(instance);
    }
  }

  // Lets the run take any machine that has room, since none of its own is coming.
  void accept_any_instance(RunId run) {
    const auto run_entry = state.scheduler.runs().find(run);
    if (run_entry == state.scheduler.runs().end() || run_entry->second.phase != scheduler::Phase::waiting ||
        !run_entry->second.request->demand->worth)
      return;
    request_fleet_review(state, now);
    // This review has taken the node that the run is nominated for. Withdrawing the run now would lose the scheduler's
    // decision on that.
    if (state.runs.at(run).state.claim) return;
    state.scheduler.withdraw(run, now);
    state.scheduler.enqueue(request_of(state.runs.at(run)));
  }

  void launch_for_queue() {
    const bool has_queue =
        state.scheduler.cluster().queue.size() > 0 && (!cloud.fleets.empty() || !cloud.awaited.empty());
    autoscaler::Plan plan =
        has_queue ? autoscaler::plan(plan_input_of(state, now), cloud.market, now) : autoscaler::Plan();
    std::map<RunId, int> lacking;
    for (const autoscaler::Launch& wanted : plan.launches) ++lacking[wanted.runs.front()];
    for (const autoscaler::Launch& wanted : plan.launches) {
      // A gang gets all its machines or none, since other runs would take a part of them.
      int& count = lacking.at(wanted.runs.front());
      const bool is_gang = state.runs.at(wanted.runs.front()).spec().nodes > 1;
      const bool has_room = !is_gang || machines[wanted.fleet] + count <= max_size_of(cloud.fleets.at(wanted.fleet));
      const InstanceState* instance = has_room ? launch(wanted) : nullptr;
      count -= instance != nullptr ? 1 : 0;
      if (instance != nullptr) plan.needed.insert(instance->record.node);
      for (const RunId run : wanted.runs) {
        if (instance != nullptr) plan.awaited.try_emplace(run, instance->record.node);
        if (instance == nullptr)
          plan.why_not_rented[run] = fmt::format("fleet {} has a machine to give back first", wanted.fleet);
      }
    }
    for (const RunId run : plan.stuck) accept_any_instance(run);
    if (plan.unfinished || plan.to_drain != cloud.to_drain) request_fleet_review(state, now);
    cloud.to_drain = std::move(plan.to_drain);
    cloud.awaited = std::move(plan.awaited);
    cloud.why_not_rented = std::move(plan.why_not_rented);
    cloud.needed = std::move(plan.needed);
    cloud.in_the_way = std::move(plan.in_the_way);
  }

  void ask_to_leave(NodeState& node, Duration idle) {
    if (!node.connected || node.asked_to_leave || !node.idle_since || !is_empty(state, node)) return;
    if (now < *node.idle_since + idle) return cloud.review_by(*node.idle_since + idle);
    node.asked_to_leave = true;
    update_schedulability(state, node, now);
    journal_of(state).leaves[node.record.name] = idle;
  }

  // Opens a machine to all work, since the fleet keeps it and pays for it whatever runs there.
  void clear_worth(InstanceState& instance, NodeState* node) {
    if (std::exchange(instance.record.lease.worth, {}).value == 0) return;
    cloud.changed_instances.insert(instance.record.id);
    if (node == nullptr) return;
    node->record.hardware.lease->worth = {};
    update_hardware(state, *node, now);
  }

  void cancel_if_unneeded(InstanceState& instance) {
    if (!instance.unneeded_since) instance.unneeded_since = now;
    if (now < *instance.unneeded_since + kCancelAfter) return cloud.review_by(*instance.unneeded_since + kCancelAfter);
    release_instance(state, instance, "no run needs it any more", now);
  }

  void shrink(const FleetRecord& fleet) {
    int kept = 0;
    for (InstanceState* instance : staying[fleet.spec.name]) {
      const std::string& name = instance->record.node;
      NodeState* node = node_of(state, *instance);
      const bool has_volumes = !instance->record.lease.volumes.empty();
      const bool is_kept = !has_volumes && kept++ < min_size_of(fleet);
      instance->leaves_after.reset();
      if (is_kept) clear_worth(*instance, node);
      if (is_kept || cloud.needed.contains(name)) {
        instance->unneeded_since.reset();
      } else if (node == nullptr) {
        cancel_if_unneeded(*instance);
      } else if (cloud.in_the_way.contains(name)) {
        ask_to_leave(*node, {});
      } else if (awaits_gang(state, *node, now)) {
        cloud.review_by(now + 5s);
      } else if (fleet.spec.idle_duration || instance->record.idle_duration) {
        instance->leaves_after = std::min(fleet.spec.idle_duration.value_or(Duration::max()),
                                          instance->record.idle_duration.value_or(Duration::max()));
        ask_to_leave(*node, *instance->leaves_after);
      }
    }
  }
};

}  // namespace

autoscaler::PlanInput plan_input_of(const State& state, Time now) {
  const Cloud& cloud = state.cloud;
  autoscaler::PlanInput plan_input{state.scheduler};
  for (const auto& [name, fleet] : cloud.fleets) {
    plan_input.room[name] = max_size_of(fleet);
    plan_input.suspensions[name] = suspensions_of(state, fleet);
  }
  // Machines that were requested together come in one zone, which the first answer names.
  std::map<std::tuple<Time, std::string, std::string>, std::string> zones;
  const auto batch_of = [](const Instance& instance) {
    return std::tuple(instance.requested_at, instance.fleet, instance.lease.offer.region);
  };
  for (const auto& [id, instance] : cloud.instances) {
    if (!instance.record.lease.offer.zone.empty())
      zones.try_emplace(batch_of(instance.record), instance.record.lease.offer.zone);
  }
  for (const auto& [id, instance] : cloud.instances) {
    const Instance& record = instance.record;
    const bool about_to_go =
        record.stage == InstanceStage::deleting && instance.calls.error.empty() && now < instance.stage_since + 2min;
    if (!about_to_go && plan_input.room.contains(record.fleet)) --plan_input.room.at(record.fleet);
    plan_input.payers[record.node] = record.project;
    if (record.stage > InstanceStage::booting) continue;
    InstanceSpec lease = record.lease;
    if (lease.offer.zone.empty() && zones.contains(batch_of(record))) lease.offer.zone = zones.at(batch_of(record));
    plan_input.booting_nodes.push_back(
        {record.node, record.fleet, cloud.market.hardware_for(cloud.fleets.at(record.fleet).spec, lease)});
  }
  for (const auto& [name, node] : state.nodes) {
    const bool would_work = !node.record.lost && !node.record.draining && !node.retiring && !node.reclaimed;
    if (would_work && (node.connected ? !node.strays.empty() || cloud.awaits_peers(name) || may_yet_recover(cloud, node)
                                      : now < node.disconnected_at + kReconnectGracePeriod))
      plan_input.expected.push_back(name);
    ignore_transient_outages(state, node, plan_input.sandbox, now);
  }
  for (const auto& [parent, child] : state.elements) {
    const Run& array = state.runs.at(parent);
    const auto run_entry = state.scheduler.runs().find(child);
    if (!array.spec().array || array.state.verdict || !state.runs.at(child).jobs.empty() ||
        run_entry == state.scheduler.runs().end())
      continue;
    const int size = array.spec().array->size();
    plan_input.upcoming_children[child] = std::min(
        size - array.state.elements->made, array.spec().array->limit.value_or(size) - array.state.elements->live());
  }
  for (const auto& [key, volume] : cloud.volumes) {
    const VolumeRecord& record = volume.record;
    const InstanceState* holder = holder_of(state, key);
    if (record.status == VolumeStatus::ready)
      plan_input.volumes[key] = {{record.spec.backend, record.spec.region, record.zone},
                                 holder != nullptr ? holder->record.node : ""};
  }
  return plan_input;
}

void request_fleet_review(State& state, Time now) {
  // A plan copies the scheduler, so on a large cluster plans are further apart, and take a small part of its time.
  const auto size = static_cast<std::int64_t>(state.runs.size() + state.nodes.size());
  if (!state.cloud.is_unused()) state.cloud.review_by(now + std::max(kReviewDelay, Duration(size / 50)));
}

void review_fleets(State& state, Time now) {
  Cloud& cloud = state.cloud;
  const std::optional<Time> expiry = cloud.market.expire(now);
  for (auto& [id, instance] : cloud.instances) advance_instance(state, instance, now);
  cloud.review_at.reset();
  FleetReview review{state, now};
  review.count_instances();
  review.open_for_gangs();
  for (auto& [name, fleet] : cloud.fleets) review.launch_to_minimum(fleet);
  review.launch_for_queue();
  advance_volumes(state, now);
  for (const auto& [name, fleet] : cloud.fleets) review.shrink(fleet);
  for (auto& [name, node] : state.nodes) {
    if (node.retiring) review.ask_to_leave(node, {});
    if (const std::optional<Time> warm = warm_up_end(state, node); now < warm) cloud.review_by(*warm);
    if (!node.connected && now < node.disconnected_at + kReconnectGracePeriod)
      cloud.review_by(node.disconnected_at + kReconnectGracePeriod);
  }
  // The changes that this review has itself made need no other review at once.
  if (cloud.review_at && *cloud.review_at <= now) cloud.review_at = now + kReviewDelay;
  for (auto& [id, instance] : cloud.instances) advance_instance(state, instance, now);
  request_listings(state, now);
  if (expiry) cloud.review_by(*expiry);
}

void on_leave_answer(State& state, NodeState& node, bool leaves, Time now) {
  if (!std::exchange(node.asked_to_leave, false)) return;
  request_fleet_review(state, now);
  if (!leaves || !is_empty(state, node)) return;
  InstanceState& instance = *state.cloud.instance_of(node.record.name);
  if (const Run* run = run_left_waiting(state, instance, node))
    suspect_run(state, instance, *run, "the run that it was rented for could not start on it");
  release_instance(state, instance, release_reason(state.cloud, instance, &node, now), now);
}

}  // namespace inspan::control
