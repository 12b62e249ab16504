#include <algorithm>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/autoscaler/planner.h"
#include "core/scheduler/explain/forecast.h"

namespace inspan::autoscaler {
namespace {

using scheduler::Demand;

// These bound the time that one plan takes. The rest is left for the next plan.
constexpr std::size_t kMaxRuns = 4000;
constexpr std::size_t kMaxLaunches = 100;

// The scheduler may pack the new machines otherwise than they were chosen for, and leave some runs over.
constexpr int kMaxRounds = 3;

constexpr Bytes kDefaultDisk = kGigabyte * 100;

// Returns the zone to ask for. Left to its backend, a machine may come up beside the fleet's others, and there be
// reserved for a gang that the plan took to be out of reach. It would be given back and rented again for ever. So while
// a gang waits, the machine is asked for in the others' zone, where the plan can see that.
std::string zone_for(const Choice& choice, const scheduler::Scheduler& sandbox, const Market& market) {
  const Offer& offer = choice.offer;
  const auto is_gang = [](const auto& shape_group) { return shape_group.first->nodes() > 1; };
  if (!offer.zone.empty() || std::ranges::none_of(sandbox.cluster().queue.shape_groups(), is_gang)) return offer.zone;
  const std::vector<std::string> paused = market.paused_zones(offer);
  for (const scheduler::NodeClass& node_class : sandbox.node_index().node_classes()) {
    if (node_class.nodes.empty() || !node_class.kind->is_rented() || node_class.kind->machine.fleet != choice.fleet)
      continue;
    const Offer& other = node_class.kind->hardware().lease->offer;
    if (other.backend == offer.backend && other.region == offer.region && !other.zone.empty() &&
        std::ranges::count(paused, other.zone) == 0)
      return other.zone;
  }
  return offer.zone;
}

// Returns a volume's name without the project that its key begins with.
std::string volume_name(const std::string& key) {
  return key.substr(key.find('/') + 1);
}

std::string why_not_ready(const std::string& volume) {
  return fmt::format("volume {} is not ready", volume_name(volume));
}

}  // namespace

Planner::Planner(PlanInput plan_input, const Market& market, Time now)
    : input_(std::move(plan_input)), market_(market), now_(now), allowance_{input_.room} {}

void Planner::add_node(const std::string& name, const std::string& fleet, const Hardware& hardware) {
  future_nodes_.insert(name);
  sandbox_.set_node(name, hardware, fleet, now_);
  sandbox_.set_health(name, scheduler::Health::ready, now_);
}

void Planner::let_scheduler_place() {
  while (const std::optional<scheduler::Decision> decision = sandbox_.next(now_)) {
    const RunId run = stand_ins_.contains(decision->run) ? stand_ins_.at(decision->run) : decision->run;
    for (const Placement& placement : decision->placements) {
      if (decision->run == input_.previewed) {
        plan_.previewed.push_back(placement);
        if (launches_.contains(placement.node))
          plan_.previewed.back().node = "a new " + launches_.at(placement.node).instance_spec.offer.machine.name;
      }
      plan_.needed.insert(placement.node);
      if (const auto launch = launches_.find(placement.node); launch != launches_.end()) {
        launch->second.runs.push_back(run);
      } else if (future_nodes_.contains(placement.node)) {
        plan_.awaited.try_emplace(run, placement.node);
      }
    }
  }
}

void Planner::add_stand_ins() {
  RunId last = kMaxRunId;
  for (const auto& [waiting_child, count] : input_.upcoming_children) {
    scheduler::Request request = request_of(waiting_child);
    for (int made = 0; made < count && stand_ins_.size() < kMaxRuns; ++made) {
      request.run = last = last.next();
      stand_ins_[request.run] = waiting_child;
      sandbox_.enqueue(request);
    }
  }
}

// Works out what each project may still spend. A project pays for the whole of a rented machine that it has to itself,
// or that was rented for it and is empty.
void Planner::recompute_cost_allowance() {
  const scheduler::ProjectTable& projects = sandbox_.projects();
  allowance_.cost.clear();
  for (const auto& [project, project_id] : projects.by_name()) {
    if (const auto& limit = projects.project(project_id).policy.limits.hourly_cost) allowance_.cost[project] = *limit;
  }
  const auto charge = [this](const std::string& project, Microdollars amount) {
    if (allowance_.cost.contains(project)) allowance_.cost.at(project) -= amount;
  };
  for (const auto& [name, id] : sandbox_.node_index().by_name()) {
    const scheduler::Node& node = sandbox_.node_index().node(id);
    if (allowance_.cost.empty() || !node.hardware->price) continue;
    const auto part_of = [&](const scheduler::Allocation& allocation) {
      return sandbox_.runs().at(allocation.run).jobs.at(allocation.job).load.cost.value + 1;
    };
    std::int64_t taken = 0;
    for (const scheduler::Allocation& allocation : node.allocations) taken += part_of(allocation);
    const double scale =
        node.kind->is_rented() ? static_cast<double>(node.hardware->price->value) / std::max<double>(taken, 1) : 1;
    for (const scheduler::Allocation& allocation : node.allocations)
      charge(projects.project_of(allocation.owner).policy.name,
             {static_cast<std::int64_t>(scale * static_cast<double>(part_of(allocation)))});
    if (node.allocations.empty() && input_.payers.contains(name)) charge(input_.payers.at(name), *node.hardware->price);
  }
}

// Returns the waiting runs that may rent and that their quotas allow, so that no effort goes into runs that the
// scheduler would not start on any machine.
std::vector<RunId> Planner::within_limits(const std::vector<RunId>& runs) const {
  const scheduler::ProjectTable& projects = sandbox_.projects();
  std::map<scheduler::ProjectId, scheduler::Load> by_project;
  std::map<scheduler::OwnerId, scheduler::Load> by_owner;
  std::vector<RunId> allowed;
  for (const RunId run : runs) {
    if (!waits(run) || !request_of(run).demand->may_rent) continue;
    const scheduler::OwnerId owner_id = sandbox_.runs().at(run).owner;
    const scheduler::Owner& owner = projects.owner(owner_id);
    const scheduler::ProjectState& project = projects.project(owner.project_id);
    const scheduler::Load least = request_of(run).demand->least();
    scheduler::Load& project_load = by_project.try_emplace(owner.project_id, project.held).first->second;
    scheduler::Load& own_load = by_owner.try_emplace(owner_id, owner.held).first->second;
    if (!least.within(room_under(project.policy.limits.project, project_load)) ||
        !least.within(room_under(owner.quota, own_load)))
      continue;
    project_load += least;
    own_load += least;
    allowed.push_back(run);
  }
  return allowed;
}

const Suspension* Planner::suspension_of(const std::string& fleet, const scheduler::Request& request) const {
  const auto all = input_.suspensions.find(fleet);
  if (all == input_.suspensions.end()) return nullptr;
  const auto found = std::ranges::find_if(all->second, [&](const Suspension& each) { return each.covers(request); });
  return found == all->second.end() ? nullptr : &*found;
}

std::vector<std::string> Planner::fleets_closed_to(const scheduler::Request& request) const {
  std::vector<std::string> fleets;
  for (const auto& entry : input_.suspensions) {
    if (suspension_of(entry.first, request) != nullptr) fleets.push_back(entry.first);
  }
  return fleets;
}

Choices Planner::choices_for(const scheduler::Request& request, std::size_t part, const std::optional<Site>& site,
                             bool paused_too) const {
  const Demand& demand = *request.demand;
  Choices all;
  for (const CloudFleet* fleet : market_.fleets_for(demand)) {
    if (suspension_of(fleet->name, request) != nullptr) continue;
    if (fleet->nodes.max == fleet->nodes.min || fleet->nodes.max.value_or(INT32_MAX) < demand.nodes()) continue;
    std::ranges::move(market_.choices({fleet->name, offer_demand(demand), part, site, paused_too}),
                      std::back_inserter(all));
  }
  std::ranges::stable_sort(all, {}, [](const ChoicePtr& choice) { return choice->offer.price; });
  return all;
}

std::optional<std::string> Planner::why_no_choice(const scheduler::Request& request,
                                                  const std::optional<Site>& site) const {
  if (const Choices paused = choices_for(request, 0, site, true); !paused.empty()) {
    return "every offer that would do is paused after a failure, such as " +
           market_.why_paused(paused.front()->offer).value_or(to_text(paused.front()->offer));
  }
  for (const CloudFleet* fleet : market_.fleets_for(*request.demand)) {
    const Suspension* suspension = suspension_of(fleet->name, request);
    if (suspension != nullptr && !market_.choices({fleet->name, offer_demand(*request.demand), 0, site, true}).empty())
      return suspension->reason;
  }
  return std::nullopt;
}

// Returns the highest price to accept. A spot machine's price moves, and a catalog has that of the cheapest zone. A
// project's cost limit goes by the catalog, so it allows only a quarter more.
std::optional<Microdollars> Planner::max_price_of(const Choice& choice, const std::vector<RunId>& runs) const {
  std::optional<Microdollars> lowest = market_.fleets().at(choice.fleet).sourcing.max_price;
  const auto keep_to = [&](Microdollars price) { lowest = std::min(lowest.value_or(price), price); };
  for (const RunId run : runs) {
    const scheduler::Request& request = request_of(run);
    if (request.demand->sourcing.max_price) keep_to(*request.demand->sourcing.max_price);
    if (allowance_.cost.contains(request.project)) keep_to(choice.offer.price * 5 / 4);
  }
  return lowest;
}

Planner::Draft Planner::draft_of(const ChoicePtr& choice, const std::vector<RunId>& runs) const {
  const BackendTraits& traits = market_.backend_infos().at(choice->offer.backend).traits;
  const scheduler::Request& first = request_of(runs.front());
  Launch launch{choice->fleet,
                {.offer = choice->offer,
                 .worth = choice->offer.price,
                 .single_job = traits.single_job,
                 .volumes = first.demand->volumes,
                 .image = traits.pod_image ? std::optional(first.demand->pod_image) : std::nullopt},
                first.project,
                Duration()};
  launch.instance_spec.offer.zone = zone_for(*choice, sandbox_, market_);
  launch.max_price = max_price_of(*choice, runs);
  Bytes disk;
  for (const RunId run : runs) {
    const Demand& demand = *request_of(run).demand;
    launch.instance_spec.worth =
        std::min(launch.instance_spec.worth, demand.worth.value_or(launch.instance_spec.worth));
    launch.idle_duration = launch.idle_duration && demand.idle_duration
                               ? std::max(launch.idle_duration, demand.idle_duration)
                               : std::nullopt;
    Bytes own;
    for (const scheduler::DemandPart& part : demand.parts)
      own = std::max(own, part.resources.disk.value_or(Range<Bytes>{}).min.value_or(Bytes{}));
    disk += own;
  }
  if (traits.sizes_disk) {
    const Range<Bytes> fleets = market_.fleets().at(choice->fleet).resources.disk.value_or(Range<Bytes>{});
    launch.instance_spec.offer.machine.disk =
        std::max(disk, fleets.min.value_or(std::min(kDefaultDisk, fleets.max.value_or(kDefaultDisk))));
  }
  if (runs.size() == 1 && !input_.upcoming_children.contains(first.run) && !stand_ins_.contains(first.run))
    launch.instance_spec.sole_run = first.run;
  return {choice, std::move(launch)};
}

std::size_t Planner::try_out(std::vector<Draft> drafts) {
  std::vector<std::string> names;
  for (Draft& draft : drafts) {
    const std::string& name = names.emplace_back(fmt::format("(new {:06})", ++drafted_));
    add_node(name, draft.launch.fleet,
             market_.hardware_for(market_.fleets().at(draft.launch.fleet), draft.launch.instance_spec));
    launches_[name] = std::move(draft.launch);
  }
  let_scheduler_place();
  std::size_t kept = 0;
  for (const std::string& name : names) {
    if (plan_.needed.contains(name)) {
      --allowance_.nodes.at(launches_.at(name).fleet);
      ++kept;
    } else {
      sandbox_.remove_node(name, now_);
      launches_.erase(name);
    }
  }
  if (kept > 0) recompute_cost_allowance();
  return kept;
}

void Planner::rent_for_singles(const std::vector<RunId>& runs, const std::optional<Site>& site) {
  // A `site` is given for a run with volumes. It gets one round and one machine, since a volume can be on one machine
  // only.
  for (int round = 0; round < (site ? 1 : kMaxRounds); ++round) {
    std::vector<JobType> job_types;
    std::vector<std::vector<RunId>> members;
    // A buyer is a project, and the fleets that are closed to it.
    using Buyer = std::pair<std::string, std::vector<std::string>>;
    std::map<Buyer, std::map<scheduler::DemandPtr, std::optional<std::size_t>, scheduler::ByDemand>> known;
    for (const RunId run : within_limits(runs)) {
      const scheduler::Request& request = request_of(run);
      const auto [entry, is_new] = known[{request.project, fleets_closed_to(request)}].try_emplace(request.demand);
      if (Choices choices = is_new ? choices_for(request, 0, site) : Choices(); !choices.empty()) {
        entry->second = job_types.size();
        job_types.push_back({offer_demand(*request.demand), request.project, 0, std::move(choices)});
        members.emplace_back();
      }
      if (!entry->second) continue;
      ++job_types[*entry->second].count;
      members[*entry->second].push_back(run);
    }
    std::vector<Draft> drafts;
    std::vector<std::size_t> taken(job_types.size());
    const std::size_t most = kMaxLaunches - std::min(launches_.size(), kMaxLaunches);
    for (const Purchase& purchase : cover(job_types, allowance_, std::min(most, site ? 1 : most))) {
      std::vector<RunId> own;
      for (const auto& [job_type, count] : purchase.jobs) {
        for (int job = 0; job < count; ++job) own.push_back(members[job_type][taken[job_type]++]);
      }
      drafts.push_back(draft_of(purchase.choice, own));
      drafts.back().launch.project = job_types[purchase.anchor].project;
    }
    if (drafts.empty() || try_out(std::move(drafts)) == 0) return;
  }
}

void Planner::rent_for_volumes(RunId run) {
  const Demand& demand = *request_of(run).demand;
  for (const std::string& volume : demand.volumes) {
    const auto place = input_.volumes.find(volume);
    if (place == input_.volumes.end()) {
      plan_.why_not_rented[run] = why_not_ready(volume);
    } else if (const std::string& holder = place->second.holder; !holder.empty()) {
      plan_.why_not_rented[run] =
          fmt::format("volume {} is on {}, which has no room for it", volume_name(volume), holder);
      if (!plan_.needed.contains(holder)) plan_.in_the_way.insert(holder);
    }
  }
  if (plan_.why_not_rented.contains(run)) return;
  rent_for_singles({run}, input_.volumes.at(demand.volumes.front()).site);
  // The new machine has the volumes even if the scheduler has given it to another run.
  for (const auto& [name, launch] : launches_) {
    for (const std::string& volume : launch.instance_spec.volumes) input_.volumes.at(volume).holder = "a new machine";
  }
}

bool Planner::has_room_for(const Demand& demand, const scheduler::Node& node) {
  return std::ranges::any_of(demand.parts, [&](const scheduler::DemandPart& part) {
    const auto suited = suited_gpus(demand, part, *node.kind);
    return suited && fit({demand, part}, node, node.free, *suited);
  });
}

// Returns the idle nodes of a full fleet that are of no use to the run, up to as many places as the run lacks.
std::vector<std::string> Planner::in_the_way_of(RunId run, const std::string& fleet) const {
  const Demand& demand = *request_of(run).demand;
  std::vector<std::string> nodes;
  const int wanted = demand.nodes() - std::max(allowance_.nodes.at(fleet), 0);
  for (const scheduler::NodeClass& node_class : sandbox_.node_index().node_classes()) {
    if (node_class.kind->machine.fleet != fleet) continue;
    for (const scheduler::NodeId id : node_class.nodes) {
      const scheduler::Node& node = sandbox_.node_index().node(id);
      if (std::ssize(nodes) >= wanted) return nodes;
      if (!node.ready() || !node.allocations.empty() || has_room_for(demand, node) || is_held_against(run, id))
        continue;
      if (!plan_.in_the_way.contains(node.name)) nodes.push_back(node.name);
    }
  }
  return nodes;
}

void Planner::explain(RunId run) {
  const scheduler::Request& request = request_of(run);
  const Demand& demand = *request.demand;
  std::optional<Site> site;
  if (plan_.why_not_rented.contains(run)) return;
  // A run may come within its limits only as others are placed, and then `rent_for_volumes` has not checked its
  // volumes.
  for (const std::string& volume : demand.volumes) {
    if (input_.volumes.contains(volume)) continue;
    plan_.why_not_rented[run] = why_not_ready(volume);
    return;
  }
  if (!demand.volumes.empty()) site = input_.volumes.at(demand.volumes.front()).site;
  const Choices choices = choices_for(request, 0, site);
  if (choices.empty()) {
    if (std::optional<std::string> why = why_no_choice(request, site)) plan_.why_not_rented[run] = std::move(*why);
    return;
  }
  const auto has_room = [&](const ChoicePtr& choice) { return allowance_.nodes.at(choice->fleet) >= demand.nodes(); };
  const auto with_room = std::ranges::find_if(choices, has_room);
  if (with_room == choices.end()) {
    const CloudFleet& fleet = market_.fleets().at(choices.front()->fleet);
    if (const auto gang = reserved_.find(fleet.name); gang != reserved_.end() && gang->second != run) {
      plan_.why_not_rented[run] =
          fmt::format("fleet {} keeps its free places for a run on {} that is ahead in the queue", fleet.name,
                      counted(request_of(gang->second).demand->nodes(), "node"));
      return;
    }
    const bool is_blocked = demand.nodes() > 1 && waits_for_earlier_runs(request, fleet.name);
    const std::vector<std::string> idle = is_blocked ? std::vector<std::string>() : in_the_way_of(run, fleet.name);
    plan_.why_not_rented[run] =
        fmt::format("fleet {} is limited to {}{}", fleet.name, counted(fleet.nodes.max.value_or(kMaxFleetSize), "node"),
                    idle.empty() ? "" : ", so " + listed(idle) + " will be given back to make room");
    // While the run holds out for a cheap machine, an idle one may yet do.
    if (!demand.worth) plan_.in_the_way.insert(idle.begin(), idle.end());
  } else if (!allowance_.covers(**with_room, request.project, demand.nodes())) {
    plan_.why_not_rented[run] = fmt::format("{} more an hour would take project {} past its limit of {}",
                                            to_text((*with_room)->offer.price * demand.nodes()), request.project,
                                            to_text(*sandbox_.policy_of(request.project)->limits.hourly_cost));
  }
}

Plan Planner::finish() {
  for (const BootingNode& each : input_.booting_nodes) add_node(each.node, each.fleet, each.hardware);
  for (const std::string& node : input_.expected) sandbox_.set_health(node, scheduler::Health::ready, now_);
  add_stand_ins();
  let_scheduler_place();
  recompute_cost_allowance();

  const std::vector<RunId> queue = with_gangs_in_order(scheduler::first_waiting(sandbox_, kMaxRuns, now_));
  std::vector<RunId> singles;
  int gangs = 0;
  for (const RunId run : within_limits(queue)) {
    const Demand& demand = *request_of(run).demand;
    if (demand.nodes() == 1 && demand.volumes.empty()) {
      singles.push_back(run);
    } else if (demand.nodes() == 1) {
      if (waits(run)) rent_for_volumes(run);
    } else if (!choices_for(request_of(run), 0, std::nullopt).empty() && ++gangs <= kMaxGangs) {
      rent_for_singles(std::exchange(singles, {}));
      if (waits(run)) rent_for_gang(run);
    }
  }
  rent_for_singles(singles);

  plan_.unfinished = launches_.size() >= kMaxLaunches;
  for (const RunId run : plan_.unfinished ? std::vector<RunId>() : within_limits(queue)) {
    if (!stand_ins_.contains(run)) explain(run);
  }
  for (const RunId run : queue) {
    if (waits(run) && !stand_ins_.contains(run) && !plan_.unfinished) plan_.stuck.push_back(run);
  }
  for (auto& [name, launch] : launches_) {
    plan_.needed.erase(name);
    if (launch.runs != std::vector{launch.instance_spec.sole_run.value_or(RunId())})
      launch.instance_spec.sole_run.reset();
    plan_.launches.push_back(std::move(launch));
  }
  return std::move(plan_);
}

Plan plan(PlanInput plan_input, const Market& market, Time now) {
  return Planner(std::move(plan_input), market, now).finish();
}

}  // namespace inspan::autoscaler
