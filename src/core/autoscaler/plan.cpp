#include <algorithm>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/autoscaler/planning.h"
#include "core/scheduler/explain/forecast.h"

namespace inspan::autoscaler {
namespace {

using scheduler::Demand;

// These bound the time that one plan takes. The rest is left for the next plan.
constexpr std::size_t kMostRuns = 4000;
constexpr std::size_t kMostLaunches = 100;

// The scheduler may pack the new machines otherwise than they were chosen for, and leave some runs over.
constexpr int kMostRounds = 3;

constexpr Bytes kLeastDisk = kGigabyte * 100;

// Returns the zone to ask for. Left to its backend, a machine may come up beside the fleet's others, and there be
// reserved for a gang that the plan took to be out of reach. It would be given back and rented again for ever. So while
// a gang waits, the machine is asked for in the others' zone, where the plan can see that.
std::string zone_for(const Choice& choice, const scheduler::Scheduler& sandbox, const Market& market) {
  const Offer& offer = choice.offer;
  const auto is_gang = [](const auto& family) { return family.first->nodes() > 1; };
  if (!offer.zone.empty() || std::ranges::none_of(sandbox.cluster().queue.families(), is_gang)) return offer.zone;
  const std::vector<std::string> paused = market.paused_zones(offer);
  for (const scheduler::Shelf& shelf : sandbox.books().shelves()) {
    if (shelf.nodes.empty() || !shelf.kind->is_rented() || shelf.kind->machine.fleet != choice.fleet) continue;
    const Offer& other = shelf.kind->hardware().lease->offer;
    if (other.backend == offer.backend && other.region == offer.region && !other.zone.empty() &&
        std::ranges::count(paused, other.zone) == 0)
      return other.zone;
  }
  return offer.zone;
}

}  // namespace

Planning::Planning(Situation situation, const Market& market, Time now)
    : situation_(std::move(situation)), market_(market), now_(now), allowance_{situation_.room} {}

void Planning::add_node(const std::string& name, const std::string& fleet, const Hardware& hardware) {
  unborn_.insert(name);
  sandbox_.set_node(name, hardware, fleet, now_);
  sandbox_.set_health(name, scheduler::Health::open, now_);
}

void Planning::let_scheduler_place() {
  while (const std::optional<scheduler::Decision> decision = sandbox_.next(now_)) {
    const RunId run = leaders_.contains(decision->run) ? leaders_.at(decision->run) : decision->run;
    for (const Placement& placement : decision->placements) {
      if (decision->run == situation_.watched) {
        plan_.watched.push_back(placement);
        if (launches_.contains(placement.node))
          plan_.watched.back().node = "a new " + launches_.at(placement.node).lease.offer.machine.name;
      }
      plan_.needed.insert(placement.node);
      if (const auto launch = launches_.find(placement.node); launch != launches_.end()) {
        launch->second.runs.push_back(run);
      } else if (unborn_.contains(placement.node)) {
        plan_.awaited.try_emplace(run, placement.node);
      }
    }
  }
}

void Planning::add_followers() {
  RunId next = INT64_MAX / 2;
  for (const auto& [leader, count] : situation_.followers) {
    scheduler::Request request = request_of(leader);
    for (int made = 0; made < count && leaders_.size() < kMostRuns; ++made) {
      request.run = next++;
      leaders_[request.run] = leader;
      sandbox_.enqueue(request);
    }
  }
}

// Works out what each project may still spend. A project pays for the whole of a rented machine that it has to itself,
// or that was rented for it and is empty.
void Planning::reckon_costs() {
  const scheduler::Teams& teams = sandbox_.teams();
  allowance_.cost.clear();
  for (const auto& [project, team] : teams.by_name()) {
    if (const auto& limit = teams.team(team).terms.limits.hourly_cost) allowance_.cost[project] = *limit;
  }
  const auto charge = [this](const std::string& project, Microdollars amount) {
    if (allowance_.cost.contains(project)) allowance_.cost.at(project) -= amount;
  };
  for (const auto& [name, id] : sandbox_.books().by_name()) {
    const scheduler::Node& node = sandbox_.books().node(id);
    if (allowance_.cost.empty() || !node.hardware->price) continue;
    const auto part_of = [&](const scheduler::Tenant& tenant) {
      return sandbox_.stays().at(tenant.run).jobs.at(tenant.job).load.cost.value + 1;
    };
    std::int64_t taken = 0;
    for (const scheduler::Tenant& tenant : node.tenants) taken += part_of(tenant);
    const double scale =
        node.kind->is_rented() ? static_cast<double>(node.hardware->price->value) / std::max<double>(taken, 1) : 1;
    for (const scheduler::Tenant& tenant : node.tenants)
      charge(teams.team_of(tenant.owner).terms.name,
             {static_cast<std::int64_t>(scale * static_cast<double>(part_of(tenant)))});
    if (node.tenants.empty() && situation_.payers.contains(name))
      charge(situation_.payers.at(name), *node.hardware->price);
  }
}

// Returns the waiting runs that may rent and that their quotas allow, so that no effort goes into runs that the
// scheduler would not start on any machine.
std::vector<RunId> Planning::within_limits(const std::vector<RunId>& runs) const {
  const scheduler::Teams& teams = sandbox_.teams();
  std::map<int, scheduler::Load> by_team;
  std::map<int, scheduler::Load> by_owner;
  std::vector<RunId> allowed;
  for (const RunId run : runs) {
    if (!waits(run) || !request_of(run).demand->may_rent) continue;
    const int index = sandbox_.stays().at(run).owner;
    const scheduler::Owner& owner = teams.owner(index);
    const scheduler::Team& team = teams.team(owner.team);
    const scheduler::Load least = request_of(run).demand->least();
    scheduler::Load& teams_load = by_team.try_emplace(owner.team, team.held).first->second;
    scheduler::Load& own_load = by_owner.try_emplace(index, owner.held).first->second;
    if (!least.within(room_under(team.terms.limits.project, teams_load)) ||
        !least.within(room_under(owner.caps, own_load)))
      continue;
    teams_load += least;
    own_load += least;
    allowed.push_back(run);
  }
  return allowed;
}

const Suspension* Planning::suspension_of(const std::string& fleet, const scheduler::Request& request) const {
  const auto all = situation_.suspensions.find(fleet);
  if (all == situation_.suspensions.end()) return nullptr;
  const auto found = std::ranges::find_if(all->second, [&](const Suspension& each) { return each.covers(request); });
  return found == all->second.end() ? nullptr : &*found;
}

std::vector<std::string> Planning::fleets_closed_to(const scheduler::Request& request) const {
  std::vector<std::string> fleets;
  for (const auto& entry : situation_.suspensions) {
    if (suspension_of(entry.first, request) != nullptr) fleets.push_back(entry.first);
  }
  return fleets;
}

Choices Planning::choices_for(const scheduler::Request& request, std::size_t part, const std::optional<Site>& site,
                              bool paused_too) const {
  const Demand& demand = *request.demand;
  Choices all;
  for (const CloudFleet* fleet : market_.fleets_for(demand)) {
    if (suspension_of(fleet->name, request) != nullptr) continue;
    if (fleet->nodes.max == fleet->nodes.min || fleet->nodes.max.value_or(INT32_MAX) < demand.nodes()) continue;
    std::ranges::move(market_.choices({fleet->name, bare(demand), part, site, paused_too}), std::back_inserter(all));
  }
  std::ranges::stable_sort(all, {}, [](const ChoicePtr& choice) { return choice->offer.price; });
  return all;
}

std::optional<std::string> Planning::why_no_choice(const scheduler::Request& request,
                                                   const std::optional<Site>& site) const {
  if (const Choices paused = choices_for(request, 0, site, true); !paused.empty()) {
    return "every offer that would do is paused after a failure, such as " +
           market_.why_paused(paused.front()->offer).value_or(to_text(paused.front()->offer));
  }
  for (const CloudFleet* fleet : market_.fleets_for(*request.demand)) {
    const Suspension* suspension = suspension_of(fleet->name, request);
    if (suspension != nullptr && !market_.choices({fleet->name, bare(*request.demand), 0, site, true}).empty())
      return suspension->reason;
  }
  return std::nullopt;
}

// Returns the highest price to accept. A spot machine's price moves, and a catalog has that of the cheapest zone. A
// project's cost limit goes by the catalog, so it allows only a quarter more.
std::optional<Microdollars> Planning::max_price_of(const Choice& choice, const std::vector<RunId>& runs) const {
  std::optional<Microdollars> lowest = market_.fleets().at(choice.fleet).sourcing.max_price;
  const auto keep_to = [&](Microdollars price) { lowest = std::min(lowest.value_or(price), price); };
  for (const RunId run : runs) {
    const scheduler::Request& request = request_of(run);
    if (request.demand->sourcing.max_price) keep_to(*request.demand->sourcing.max_price);
    if (allowance_.cost.contains(request.project)) keep_to(choice.offer.price * 5 / 4);
  }
  return lowest;
}

Planning::Draft Planning::draft_of(const ChoicePtr& choice, const std::vector<RunId>& runs) const {
  const Traits& traits = market_.sellers().at(choice->offer.backend).traits;
  const scheduler::Request& first = request_of(runs.front());
  Launch launch{choice->fleet,
                {.offer = choice->offer,
                 .worth = choice->offer.price,
                 .single_job = traits.single_job,
                 .volumes = first.demand->volumes,
                 .image = traits.pod_image ? std::optional(first.demand->pod_image) : std::nullopt},
                first.project,
                Duration()};
  launch.lease.offer.zone = zone_for(*choice, sandbox_, market_);
  launch.max_price = max_price_of(*choice, runs);
  Bytes disk;
  for (const RunId run : runs) {
    const Demand& demand = *request_of(run).demand;
    launch.lease.worth = std::min(launch.lease.worth, demand.worth.value_or(launch.lease.worth));
    launch.idle_duration = launch.idle_duration && demand.idle_duration
                               ? std::max(launch.idle_duration, demand.idle_duration)
                               : std::nullopt;
    Bytes own;
    for (const scheduler::Part& part : demand.parts)
      own = std::max(own, part.resources.disk.value_or(Range<Bytes>{}).min.value_or(Bytes{}));
    disk += own;
  }
  if (traits.sizes_disk) {
    const Range<Bytes> fleets = market_.fleets().at(choice->fleet).resources.disk.value_or(Range<Bytes>{});
    launch.lease.offer.machine.disk =
        std::max(disk, fleets.min.value_or(std::min(kLeastDisk, fleets.max.value_or(kLeastDisk))));
  }
  if (runs.size() == 1 && !situation_.followers.contains(first.run) && !leaders_.contains(first.run))
    launch.lease.sole_run = first.run;
  return {choice, std::move(launch)};
}

std::size_t Planning::try_out(std::vector<Draft> drafts) {
  std::vector<std::string> names;
  for (Draft& draft : drafts) {
    const std::string& name = names.emplace_back(fmt::format("(new {:06})", ++drafted_));
    add_node(name, draft.launch.fleet,
             market_.hardware_for(market_.fleets().at(draft.launch.fleet), draft.launch.lease));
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
  if (kept > 0) reckon_costs();
  return kept;
}

void Planning::rent_for_singles(const std::vector<RunId>& runs, const std::optional<Site>& site) {
  // A `site` is given for a run with volumes. It gets one round and one machine, since a volume can be on one machine
  // only.
  for (int round = 0; round < (site ? 1 : kMostRounds); ++round) {
    std::vector<Want> wants;
    std::vector<std::vector<RunId>> members;
    // A buyer is a project, and the fleets that are closed to it.
    using Buyer = std::pair<std::string, std::vector<std::string>>;
    std::map<Buyer, std::map<scheduler::DemandPtr, std::optional<std::size_t>, scheduler::ByDemand>> known;
    for (const RunId run : within_limits(runs)) {
      const scheduler::Request& request = request_of(run);
      const auto [entry, is_new] = known[{request.project, fleets_closed_to(request)}].try_emplace(request.demand);
      if (Choices choices = is_new ? choices_for(request, 0, site) : Choices(); !choices.empty()) {
        entry->second = wants.size();
        wants.push_back({bare(*request.demand), request.project, 0, std::move(choices)});
        members.emplace_back();
      }
      if (!entry->second) continue;
      ++wants[*entry->second].count;
      members[*entry->second].push_back(run);
    }
    std::vector<Draft> drafts;
    std::vector<std::size_t> taken(wants.size());
    const std::size_t most = kMostLaunches - std::min(launches_.size(), kMostLaunches);
    for (const Purchase& purchase : cover(wants, allowance_, std::min(most, site ? 1 : most))) {
      std::vector<RunId> own;
      for (const auto& [want, count] : purchase.jobs) {
        for (int job = 0; job < count; ++job) own.push_back(members[want][taken[want]++]);
      }
      drafts.push_back(draft_of(purchase.choice, own));
      drafts.back().launch.project = wants[purchase.anchor].project;
    }
    if (drafts.empty() || try_out(std::move(drafts)) == 0) return;
  }
}

void Planning::rent_for_volumes(RunId run) {
  const Demand& demand = *request_of(run).demand;
  for (const std::string& volume : demand.volumes) {
    const auto place = situation_.volumes.find(volume);
    const std::string name = volume.substr(volume.find('/') + 1);
    if (place == situation_.volumes.end()) {
      plan_.hindrances[run] = fmt::format("volume {} is not ready", name);
    } else if (const std::string& holder = place->second.holder; !holder.empty()) {
      plan_.hindrances[run] = fmt::format("volume {} is on {}, which has no room for it", name, holder);
      if (!plan_.needed.contains(holder)) plan_.in_the_way.insert(holder);
    }
  }
  if (plan_.hindrances.contains(run)) return;
  rent_for_singles({run}, situation_.volumes.at(demand.volumes.front()).site);
  // The new machine has the volumes even if the scheduler has given it to another run.
  for (const auto& [name, launch] : launches_) {
    for (const std::string& volume : launch.lease.volumes) situation_.volumes.at(volume).holder = "a new machine";
  }
}

bool Planning::has_room_for(const Demand& demand, const scheduler::Node& node) {
  return std::ranges::any_of(demand.parts, [&](const scheduler::Part& part) {
    const auto suited = suited_gpus(demand, part, *node.kind);
    return suited && fit({demand, part}, node, node.free, *suited);
  });
}

// Returns the idle nodes of a full fleet that are of no use to the run, up to as many places as the run lacks.
std::vector<std::string> Planning::in_the_way_of(const Demand& demand, const std::string& fleet) const {
  std::vector<std::string> nodes;
  const int wanted = demand.nodes() - std::max(allowance_.nodes.at(fleet), 0);
  for (const scheduler::Shelf& shelf : sandbox_.books().shelves()) {
    if (shelf.kind->machine.fleet != fleet) continue;
    for (const scheduler::NodeId id : shelf.nodes) {
      const scheduler::Node& node = sandbox_.books().node(id);
      if (std::ssize(nodes) >= wanted) return nodes;
      if (!node.open() || !node.tenants.empty() || has_room_for(demand, node)) continue;
      if (!plan_.in_the_way.contains(node.name)) nodes.push_back(node.name);
    }
  }
  return nodes;
}

void Planning::explain(RunId run) {
  const scheduler::Request& request = request_of(run);
  const Demand& demand = *request.demand;
  std::optional<Site> site;
  if (plan_.hindrances.contains(run)) return;
  if (!demand.volumes.empty()) site = situation_.volumes.at(demand.volumes.front()).site;
  const Choices choices = choices_for(request, 0, site);
  if (choices.empty()) {
    if (std::optional<std::string> why = why_no_choice(request, site)) plan_.hindrances[run] = std::move(*why);
    return;
  }
  const auto has_room = [&](const ChoicePtr& choice) { return allowance_.nodes.at(choice->fleet) >= demand.nodes(); };
  const auto open = std::ranges::find_if(choices, has_room);
  if (open == choices.end()) {
    const CloudFleet& fleet = market_.fleets().at(choices.front()->fleet);
    if (const auto gang = reserved_.find(fleet.name); gang != reserved_.end() && gang->second != run) {
      plan_.hindrances[run] = fmt::format("fleet {} keeps its free places for a run on {} that is ahead in the queue",
                                          fleet.name, counted(request_of(gang->second).demand->nodes(), "node"));
      return;
    }
    const bool is_blocked = demand.nodes() > 1 && waits_for_earlier_runs(request, fleet.name);
    const std::vector<std::string> idle = is_blocked ? std::vector<std::string>() : in_the_way_of(demand, fleet.name);
    plan_.hindrances[run] =
        fmt::format("fleet {} is limited to {}{}", fleet.name, counted(fleet.nodes.max.value_or(kMostRented), "node"),
                    idle.empty() ? "" : ", so " + listed(idle) + " will be given back to make room");
    // While the run holds out for a cheap machine, an idle one may yet do.
    if (!demand.worth) plan_.in_the_way.insert(idle.begin(), idle.end());
  } else if (!allowance_.covers(**open, request.project, demand.nodes())) {
    plan_.hindrances[run] = fmt::format("{} more an hour would take project {} past its limit of {}",
                                        to_text((*open)->offer.price * demand.nodes()), request.project,
                                        to_text(*sandbox_.terms_of(request.project)->limits.hourly_cost));
  }
}

Plan Planning::finish() {
  for (const Coming& each : situation_.coming) add_node(each.node, each.fleet, each.hardware);
  for (const std::string& node : situation_.expected) sandbox_.set_health(node, scheduler::Health::open, now_);
  add_followers();
  let_scheduler_place();
  reckon_costs();

  const std::vector<RunId> queue = with_gangs_in_turn(scheduler::first_waiting(sandbox_, kMostRuns, now_));
  std::vector<RunId> singles;
  int gangs = 0;
  for (const RunId run : within_limits(queue)) {
    const Demand& demand = *request_of(run).demand;
    if (demand.nodes() == 1 && demand.volumes.empty()) {
      singles.push_back(run);
    } else if (demand.nodes() == 1) {
      if (waits(run)) rent_for_volumes(run);
    } else if (!choices_for(request_of(run), 0, std::nullopt).empty() && ++gangs <= kMostGangs) {
      rent_for_singles(std::exchange(singles, {}));
      if (waits(run)) rent_for_gang(run);
    }
  }
  rent_for_singles(singles);

  plan_.unfinished = launches_.size() >= kMostLaunches;
  for (const RunId run : plan_.unfinished ? std::vector<RunId>() : within_limits(queue)) {
    if (!leaders_.contains(run)) explain(run);
  }
  for (const RunId run : queue) {
    if (waits(run) && !leaders_.contains(run) && !plan_.unfinished) plan_.stuck.push_back(run);
  }
  for (auto& [name, launch] : launches_) {
    plan_.needed.erase(name);
    if (launch.runs != std::vector{launch.lease.sole_run.value_or(0)}) launch.lease.sole_run.reset();
    plan_.launches.push_back(std::move(launch));
  }
  return std::move(plan_);
}

Plan plan(Situation situation, const Market& market, Time now) {
  return Planning(std::move(situation), market, now).finish();
}

}  // namespace inspan::autoscaler
