#include "core/control/cloud/scaling.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/cloud/circuit_breaker.h"
#include "core/control/cloud/failed_machines.h"
#include "core/control/cloud/instances.h"
#include "core/control/cloud/reconciliation.h"
#include "core/control/cloud/renting.h"
#include "core/control/cloud/volumes.h"
#include "core/control/nodes/gpus.h"
#include "core/control/nodes/nodes.h"
#include "core/control/runs/failed_starts.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// A review waits this long (a debounce), so that runs that come together are planned for together.
constexpr Duration kGathering = 40ms;

// A machine is cancelled only after this long, so that a queue that empties for a moment does not cancel it and request
// it again.
constexpr Duration kCancelAfter = 3s;

// For this long, nothing is rented in place of a node that has gone silent, as all nodes do when the server restarts.
constexpr Duration kExpectedBack = 30s;

using Members = std::vector<RentalState*>;

NodeState* node_of(State& state, const RentalState& rental) {
  return rental.record.stage == Stage::joined ? &state.nodes.at(rental.record.node) : nullptr;
}

bool is_empty(const State& state, const NodeState& node) {
  const scheduler::Books& books = state.scheduler.books();
  return node.attempts.empty() && node.strays.empty() && books.node(*books.find(node.record.name)).tenants.empty();
}

int most_of(const FleetRecord& fleet) {
  return fleet.deleted ? 0 : fleet.spec.nodes.max.value_or(kMostRented);
}

int least_of(const FleetRecord& fleet) {
  return fleet.deleted ? 0 : std::max(fleet.spec.nodes.min, fleet.owed);
}

// Returns whether the node's last run is a gang that is about to be tried again. The gang's nodes are kept meanwhile.
bool awaits_gang(const State& state, const NodeState& node, Time now) {
  const auto run = state.runs.find(node.last_run);
  if (run == state.runs.end() || run->second.spec().nodes == 1 || !run->second.spec().retry) return false;
  const RunState& own = run->second.state;
  if (own.status == Status::pending) return own.queued_at > now && own.queued_at <= now + 2min;
  return own.verdict && own.verdict->setback;
}

std::string why_it_goes(const Cloud& cloud, const RentalState& rental, const NodeState* node, Time now) {
  const Rental& record = rental.record;
  const FleetRecord& fleet = cloud.fleets.at(record.fleet);
  if (fleet.deleted) return "its fleet was deleted";
  if (!cloud.market.allows(fleet.spec, record.lease.offer)) return "its fleet no longer allows such a machine";
  if (node != nullptr && node->reclaimed) return "its cloud is taking it back";
  if (rental.defect) return *rental.defect;
  if (node != nullptr && node->record.spent) return "its one job has ended";
  if (cloud.to_drain.contains(record.node)) return "a waiting run needs its place in the fleet";
  if (node == nullptr || node->retiring) return "its fleet is above its maximum";
  if (cloud.in_the_way.contains(record.node)) return "a waiting run needs its place in the fleet, or its volume";
  return "it was idle for " +
         to_text(std::chrono::floor<std::chrono::seconds>(node->idle_duration(now).value_or(Duration())));
}

// Returns when the warm-up ends, in which a rented machine's GPUs are expected to get over any outage. Returns nothing
// if they have none.
std::optional<Time> warm_at(const State& state, const NodeState& node) {
  const auto has_outage = [](const GpuCondition& gpu) { return gpu.outage.has_value(); };
  if (std::ranges::none_of(node.record.conditions, has_outage)) return std::nullopt;
  const RentalState* rental = state.cloud.rental_of(node.record.name);
  return rental == nullptr ? std::nullopt : std::optional(rental->stage_since + warm_up_of(state, rental->record));
}

// Hides transient outages from the autoscaler's copy of the scheduler. Then nothing is rented in place of a GPU that is
// only being tested, and its machine is not given back for being idle.
void overlook_passing_outages(const State& state, const NodeState& node, scheduler::Scheduler& sandbox, Time now) {
  const bool is_new = now < warm_at(state, node);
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
  const RentalState* rental = node.record.is_unhealthy() ? cloud.rental_of(node.record.name) : nullptr;
  return rental != nullptr && rental->record.suspicion && rental->defective_since && node.attempts.empty();
}

// Returns the run that an idle machine was rented for and that still waits, as when the machine is not what it was sold
// as.
const Run* run_left_waiting(const State& state, const RentalState& rental, const NodeState& node) {
  if (node.last_run != 0 || node.retiring || state.cloud.in_the_way.contains(node.record.name)) return nullptr;
  for (const RunId id : rental.rented_for) {
    const auto found = state.runs.find(id);
    if (found == state.runs.end() || found->second.state.status != Status::pending) continue;
    const Run& run = found->second;
    if (run.jobs.empty() || run.jobs.front().assigned_at < rental.record.requested_at) return &run;
  }
  return nullptr;
}

// One pass of `review_fleets`, with the counts that its phases share.
struct Review {
  State& state;
  Time now;
  Cloud& cloud = state.cloud;
  std::map<std::string, Members> staying;  // By fleet: the machines that it has a place for, the cheapest first.
  std::map<std::string, int> machines;  // By fleet: the number of machines that may exist.

  // Retires the machines that the fleet has no place for. Past the maximum, machines that have not joined go first,
  // then idle ones, and the dearest first among each.
  void mark_surplus(const FleetRecord& fleet, Members members) {
    const auto is_spent = [&](RentalState* rental) {
      const NodeState* node = node_of(state, *rental);
      const Lease& lease = rental->record.lease;
      if (node == nullptr) return !cloud.market.allows(fleet.spec, lease.offer);
      if (!rental->within_terms) rental->within_terms = cloud.market.allows(fleet.spec, lease.offer);
      return !*rental->within_terms || node->reclaimed || node->record.spent || rental->defect ||
             cloud.to_drain.contains(node->record.name);
    };
    const auto rank = [&](const RentalState* rental) {
      const NodeState* node = node_of(state, *rental);
      return std::tuple(node == nullptr, node != nullptr && is_empty(state, *node), node != nullptr && node->retiring,
                        rental->record.lease.offer.price);
    };
    if (std::ssize(members) > most_of(fleet)) std::ranges::stable_sort(members, {}, rank);
    Members& kept = staying[fleet.spec.name];
    for (RentalState* rental : members) {
      const bool stays = std::ssize(kept) < most_of(fleet) && !is_spent(rental);
      if (stays) kept.push_back(rental);
      NodeState* node = node_of(state, *rental);
      if (node == nullptr && !stays) give_back(state, *rental, why_it_goes(cloud, *rental, node, now), now);
      if (node != nullptr && std::exchange(node->retiring, !stays) != !stays) open_or_close(state, *node, now);
    }
    std::ranges::stable_sort(kept, {}, [](const RentalState* rental) {
      return std::pair(rental->record.lease.offer.price, rental->record.stage != Stage::joined);
    });
  }

  // Opens the nodes that were rented for a gang together, or smaller runs would take each node as it joined.
  void open_for_gangs() {
    std::set<RunId> incomplete;
    for (const auto& [id, rental] : cloud.rentals) {
      if (rental.awaits_peers && rental.record.stage < Stage::joined) incomplete.insert(rental.rented_for.front());
    }
    for (auto& [id, rental] : cloud.rentals) {
      if (!rental.awaits_peers) continue;
      const auto gang = state.runs.find(rental.rented_for.front());
      rental.awaits_peers =
          gang != state.runs.end() && gang->second.state.status == Status::pending && incomplete.contains(gang->first);
      if (const NodeState* node = node_of(state, rental)) open_or_close(state, *node, now);
    }
  }

  void take_stock() {
    std::map<std::string, Members> members;
    for (auto& [id, rental] : cloud.rentals) {
      check_machine(state, rental, now);
      ++machines[rental.record.fleet];
      if (rental.record.stage != Stage::deleting) members[rental.record.fleet].push_back(&rental);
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
  RentalState* launch(const autoscaler::Launch& wanted) {
    FleetRecord& fleet = cloud.fleets.at(wanted.fleet);
    if (machines[wanted.fleet] >= most_of(fleet)) return nullptr;
    ++machines[wanted.fleet];
    return &request_machine(state, fleet, wanted, now);
  }

  void top_up(FleetRecord& fleet) {
    Members& members = staying[fleet.spec.name];
    const auto has_joined = [](const RentalState* rental) { return rental->record.stage == Stage::joined; };
    if (fleet.owed > 0 && std::ranges::count_if(members, has_joined) >= fleet.owed) {
      fleet.owed = 0;
      cloud.changed_fleets.insert(fleet.spec.name);
    }
    while (!fleet.suspended_at && std::ssize(members) < least_of(fleet)) {
      autoscaler::Query query{fleet.spec.name};
      if (fleet.spec.cluster && !members.empty())
        query.site = autoscaler::Site::of(members.front()->record.lease.offer);
      const autoscaler::Choices choices = cloud.market.choices(query);
      if (choices.empty()) return;
      Lease lease{choices.front()->offer};
      const Traits& traits = cloud.market.sellers().at(lease.offer.backend).traits;
      lease.single_job = traits.single_job;
      lease.image = traits.pod_image;
      if (traits.sizes_disk)
        lease.offer.machine.disk = fleet.spec.resources.disk.value_or(Range<Bytes>{}).min.value_or(kGigabyte * 100);
      RentalState* rental =
          launch({.fleet = fleet.spec.name, .lease = std::move(lease), .max_price = fleet.spec.sourcing.max_price});
      if (rental == nullptr) return;
      members.push_back(rental);
    }
  }

  // Lets the run take any machine that has room, since none of its own is coming.
  void stop_holding_out(RunId run) {
    const auto stay = state.scheduler.stays().find(run);
    if (stay == state.scheduler.stays().end() || stay->second.phase != scheduler::Phase::waiting ||
        !stay->second.request->demand->worth)
      return;
    stir_fleets(state, now);
    // This review has taken the node that the run is nominated for. Withdrawing the run now would lose the scheduler's
    // decision on that.
    if (state.runs.at(run).state.claim) return;
    state.scheduler.withdraw(run, now);
    state.scheduler.enqueue(request_of(state.runs.at(run)));
  }

  void follow_the_queue() {
    const bool has_queue =
        state.scheduler.cluster().queue.size() > 0 && (!cloud.fleets.empty() || !cloud.awaited.empty());
    autoscaler::Plan plan =
        has_queue ? autoscaler::plan(situation_of(state, now), cloud.market, now) : autoscaler::Plan();
    std::map<RunId, int> lacking;
    for (const autoscaler::Launch& wanted : plan.launches) ++lacking[wanted.runs.front()];
    for (const autoscaler::Launch& wanted : plan.launches) {
      // A gang gets all its machines or none, since other runs would take a part of them.
      int& count = lacking.at(wanted.runs.front());
      const bool is_gang = state.runs.at(wanted.runs.front()).spec().nodes > 1;
      const bool has_room = !is_gang || machines[wanted.fleet] + count <= most_of(cloud.fleets.at(wanted.fleet));
      const RentalState* rental = has_room ? launch(wanted) : nullptr;
      count -= rental != nullptr ? 1 : 0;
      if (rental != nullptr) plan.needed.insert(rental->record.node);
      for (const RunId run : wanted.runs) {
        if (rental != nullptr) plan.awaited.try_emplace(run, rental->record.node);
        if (rental == nullptr)
          plan.hindrances[run] = fmt::format("fleet {} has a machine to give back first", wanted.fleet);
      }
    }
    for (const RunId run : plan.stuck) stop_holding_out(run);
    if (plan.unfinished || plan.to_drain != cloud.to_drain) stir_fleets(state, now);
    cloud.to_drain = std::move(plan.to_drain);
    cloud.awaited = std::move(plan.awaited);
    cloud.hindrances = std::move(plan.hindrances);
    cloud.needed = std::move(plan.needed);
    cloud.in_the_way = std::move(plan.in_the_way);
  }

  void ask_to_leave(NodeState& node, Duration idle) {
    if (!node.connected || node.asked_to_leave || !node.idle_since || !is_empty(state, node)) return;
    if (now < *node.idle_since + idle) return cloud.review_by(*node.idle_since + idle);
    node.asked_to_leave = true;
    open_or_close(state, node, now);
    state.pending.leaves[node.record.name] = idle;
  }

  // Opens a machine to all work, since the fleet keeps it and pays for it whatever runs there.
  void open_to_all(RentalState& rental, NodeState* node) {
    if (std::exchange(rental.record.lease.worth, {}).value == 0) return;
    cloud.changed_rentals.insert(rental.record.id);
    if (node == nullptr) return;
    node->record.hardware.lease->worth = {};
    update_hardware(state, *node, now);
  }

  void cancel_if_unneeded(RentalState& rental) {
    if (!rental.unneeded_since) rental.unneeded_since = now;
    if (now < *rental.unneeded_since + kCancelAfter) return cloud.review_by(*rental.unneeded_since + kCancelAfter);
    give_back(state, rental, "no run needs it any more", now);
  }

  void shrink(const FleetRecord& fleet) {
    int kept = 0;
    for (RentalState* rental : staying[fleet.spec.name]) {
      const std::string& name = rental->record.node;
      NodeState* node = node_of(state, *rental);
      const bool has_volumes = !rental->record.lease.volumes.empty();
      const bool is_kept = !has_volumes && kept++ < least_of(fleet);
      rental->leaves_after.reset();
      if (is_kept) open_to_all(*rental, node);
      if (is_kept || cloud.needed.contains(name)) {
        rental->unneeded_since.reset();
      } else if (node == nullptr) {
        cancel_if_unneeded(*rental);
      } else if (cloud.in_the_way.contains(name)) {
        ask_to_leave(*node, {});
      } else if (awaits_gang(state, *node, now)) {
        cloud.review_by(now + 5s);
      } else if (fleet.spec.idle_duration || rental->record.idle_duration) {
        rental->leaves_after = std::min(fleet.spec.idle_duration.value_or(Duration::max()),
                                        rental->record.idle_duration.value_or(Duration::max()));
        ask_to_leave(*node, *rental->leaves_after);
      }
    }
  }
};

}  // namespace

autoscaler::Situation situation_of(const State& state, Time now) {
  const Cloud& cloud = state.cloud;
  autoscaler::Situation situation{state.scheduler};
  for (const auto& [name, fleet] : cloud.fleets) {
    situation.room[name] = most_of(fleet);
    situation.suspensions[name] = suspensions_of(state, fleet);
  }
  // Machines that were requested together come in one zone, which the first answer names.
  std::map<std::tuple<Time, std::string, std::string>, std::string> zones;
  const auto batch_of = [](const Rental& rental) {
    return std::tuple(rental.requested_at, rental.fleet, rental.lease.offer.region);
  };
  for (const auto& [id, rental] : cloud.rentals) {
    if (!rental.record.lease.offer.zone.empty())
      zones.try_emplace(batch_of(rental.record), rental.record.lease.offer.zone);
  }
  for (const auto& [id, rental] : cloud.rentals) {
    const Rental& record = rental.record;
    const bool about_to_go =
        record.stage == Stage::deleting && rental.calls.error.empty() && now < rental.stage_since + 2min;
    if (!about_to_go && situation.room.contains(record.fleet)) --situation.room.at(record.fleet);
    situation.payers[record.node] = record.project;
    if (record.stage > Stage::booting) continue;
    Lease lease = record.lease;
    if (lease.offer.zone.empty() && zones.contains(batch_of(record))) lease.offer.zone = zones.at(batch_of(record));
    situation.coming.push_back(
        {record.node, record.fleet, cloud.market.hardware_for(cloud.fleets.at(record.fleet).spec, lease)});
  }
  for (const auto& [name, node] : state.nodes) {
    const bool would_work = !node.record.lost && !node.record.draining && !node.retiring && !node.reclaimed;
    if (would_work && (node.connected ? !node.strays.empty() || cloud.awaits_peers(name) || may_yet_recover(cloud, node)
                                      : now < node.disconnected_at + kExpectedBack))
      situation.expected.push_back(name);
    overlook_passing_outages(state, node, situation.sandbox, now);
  }
  for (const auto& [parent, element] : state.elements) {
    const Run& array = state.runs.at(parent);
    const auto stay = state.scheduler.stays().find(element);
    if (!array.spec().array || array.state.verdict || !state.runs.at(element).jobs.empty() ||
        stay == state.scheduler.stays().end())
      continue;
    const int size = array.spec().array->size();
    situation.followers[element] = std::min(size - array.state.elements->made,
                                            array.spec().array->limit.value_or(size) - array.state.elements->live());
  }
  for (const auto& [key, volume] : cloud.volumes) {
    const VolumeRecord& record = volume.record;
    const RentalState* holder = holder_of(state, key);
    if (record.status == VolumeStatus::ready)
      situation.volumes[key] = {{record.spec.backend, record.spec.region, record.zone},
                                holder != nullptr ? holder->record.node : ""};
  }
  return situation;
}

void stir_fleets(State& state, Time now) {
  // A plan copies the scheduler, so on a large cluster plans are further apart, and take a small part of its time.
  const auto size = static_cast<std::int64_t>(state.runs.size() + state.nodes.size());
  if (!state.cloud.is_unused()) state.cloud.review_by(now + std::max(kGathering, Duration(size / 50)));
}

void review_fleets(State& state, Time now) {
  Cloud& cloud = state.cloud;
  const std::optional<Time> expiry = cloud.market.expire(now);
  for (auto& [id, rental] : cloud.rentals) tend_rental(state, rental, now);
  cloud.review_at.reset();
  Review review{state, now};
  review.take_stock();
  review.open_for_gangs();
  for (auto& [name, fleet] : cloud.fleets) review.top_up(fleet);
  review.follow_the_queue();
  tend_volumes(state, now);
  for (const auto& [name, fleet] : cloud.fleets) review.shrink(fleet);
  for (auto& [name, node] : state.nodes) {
    if (node.retiring) review.ask_to_leave(node, {});
    if (const std::optional<Time> warm = warm_at(state, node); now < warm) cloud.review_by(*warm);
    if (!node.connected && now < node.disconnected_at + kExpectedBack)
      cloud.review_by(node.disconnected_at + kExpectedBack);
  }
  // The changes that this review has itself made need no other review at once.
  if (cloud.review_at && *cloud.review_at <= now) cloud.review_at = now + kGathering;
  for (auto& [id, rental] : cloud.rentals) tend_rental(state, rental, now);
  tend_surveys(state, now);
  if (expiry) cloud.review_by(*expiry);
}

void on_leave_answer(State& state, NodeState& node, bool leaves, Time now) {
  if (!std::exchange(node.asked_to_leave, false)) return;
  stir_fleets(state, now);
  if (!leaves || !is_empty(state, node)) return;
  RentalState& rental = *state.cloud.rental_of(node.record.name);
  if (const Run* run = run_left_waiting(state, rental, node))
    suspect_run(state, rental, *run, "the run that it was rented for could not start on it");
  give_back(state, rental, why_it_goes(state.cloud, rental, &node, now), now);
}

}  // namespace inspan::control
