// Rents machines for a gang, which is a run on several nodes: all that it lacks or none, and all in one zone.
#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "core/autoscaler/planner.h"
#include "core/scheduler/explain/explain.h"
#include "core/scheduler/queue/backfill.h"

namespace inspan::autoscaler {

namespace {

bool has_earlier_run(const scheduler::Node& node, const scheduler::Request& gang) {
  return std::ranges::any_of(node.allocations,
                             [&](const scheduler::Allocation& allocation) { return allocation.run < gang.run; });
}

std::vector<const scheduler::Node*> nodes_of(const scheduler::NodeIndex& node_index, const std::string& fleet) {
  std::vector<const scheduler::Node*> nodes;
  for (const scheduler::NodeClass& node_class : node_index.node_classes()) {
    if (node_class.kind->machine.fleet != fleet) continue;
    for (const scheduler::NodeId id : node_class.nodes) nodes.push_back(&node_index.node(id));
  }
  return nodes;
}

}  // namespace

// What it would take to complete a gang at one site.
struct Planner::GangPurchase {
  std::vector<ChoicePtr> machines;  // The machines to be rented.
  double cost = 0;                  // The cost for an hour, including the machines that the gang finds there.
};

// Returns whether the node is held for another run, in a way that this run must respect.
bool Planner::is_held_against(RunId run, scheduler::NodeId node) const {
  const scheduler::RunEntry& own = sandbox_.runs().at(run);
  return std::ranges::any_of(sandbox_.cluster().holds, [&](const auto& entry) {
    return entry.second.places.contains(node) &&
           must_respect_hold(sandbox_.projects(), entry.second, own.owner, own.request->priority, *own.request->demand);
  });
}

std::optional<Planner::GangPurchase> Planner::gang_purchase_at(RunId run, const std::string& fleet,
                                                               const Site& site) const {
  // A machine that is there has been booted and paid for, and so wins over a new one that is a little cheaper.
  constexpr double kAlreadyThere = 0.8;
  const scheduler::Demand& demand = *request_of(run).demand;
  const scheduler::NodeIndex& node_index = sandbox_.node_index();
  const std::string name = scheduler::site_of(fleet, {site.backend, site.region, site.zone});
  GangPurchase purchase;
  std::set<scheduler::NodeId> found;
  for (std::size_t index = 0; index < demand.parts.size(); ++index) {
    const scheduler::DemandPart& part = demand.parts[index];
    int lacking = part.nodes;
    for (const scheduler::NodeClass& node_class : node_index.node_classes()) {
      const auto suited = suited_gpus(demand, part, *node_class.kind);
      if (node_class.kind->site != name || !suited) continue;
      for (const scheduler::NodeId id : node_class.nodes) {
        const scheduler::Node& node = node_index.node(id);
        if (lacking == 0 || !node.ready() || is_held_against(run, id) ||
            !fit({demand, part}, node, node.free, *suited) || !found.insert(id).second)
          continue;
        --lacking;
        purchase.cost += kAlreadyThere * static_cast<double>(node.hardware->price->value);
      }
    }
    if (lacking == 0) continue;
    const Choices choices = market_.choices({fleet, offer_demand(demand), index, site});
    if (choices.empty()) return std::nullopt;
    purchase.machines.insert(purchase.machines.end(), lacking, choices.front());
    purchase.cost += lacking * static_cast<double>(choices.front()->offer.price.value);
  }
  return purchase;
}

// Returns whether runs that were submitted before the gang hold so many of the fleet's places that too few are left for
// it.
bool Planner::waits_for_earlier_runs(const scheduler::Request& gang, const std::string& fleet) const {
  const auto is_held = [&](const scheduler::Node* node) {
    return has_earlier_run(*node, gang) && !has_room_for(*gang.demand, *node);
  };
  const int places = market_.fleets().at(fleet).nodes.max.value_or(kMaxFleetSize);
  return places - std::ranges::count_if(nodes_of(sandbox_.node_index(), fleet), is_held) < gang.demand->nodes();
}

// Chooses nodes to drain. The scheduler reserves nodes only for a gang that the present nodes could run. For any other
// gang, later runs would keep the fleet's nodes busy for ever, so enough of those nodes take no new work and are given
// back.
void Planner::drain_for(const scheduler::Request& gang, const std::string& fleet, std::int64_t places) {
  if (reserved_.contains(fleet) || !plan_.to_drain.empty() || !scheduler::why_never(sandbox_, gang)) return;
  std::vector<const scheduler::Node*> nodes = nodes_of(sandbox_.node_index(), fleet);
  places = std::min<std::int64_t>(places, std::ssize(nodes) - market_.fleets().at(fleet).nodes.min);
  // A machine that was rented for another run first does that work, or the two runs could replace it for ever.
  std::erase_if(nodes, [&](const scheduler::Node* node) {
    return future_nodes_.contains(node->name) || plan_.needed.contains(node->name) || has_earlier_run(*node, gang) ||
           is_held_against(gang.run, node->id) || (node->ready() && has_room_for(*gang.demand, *node));
  });
  // Nodes that are already being drained come first, so that the choice stays the same.
  std::ranges::sort(nodes, {}, [](const scheduler::Node* node) {
    return std::tuple(node->ready(), node->allocations.size(), node->id);
  });
  for (std::int64_t at = 0; at < std::min(places, std::ssize(nodes)); ++at) plan_.to_drain.insert(nodes[at]->name);
}

// Moves infeasible gangs up to their proper place in the queue. The scheduler puts last what the present nodes could
// never run, so later runs would otherwise take every place in the fleet before such a gang.
std::vector<RunId> Planner::with_gangs_in_order(std::vector<RunId> queue) const {
  int gangs = 0;
  for (auto gang = queue.begin(); gang != queue.end() && gangs < kMaxGangs; ++gang) {
    const scheduler::Request& request = request_of(*gang);
    if (request.demand->nodes() == 1) continue;
    ++gangs;
    if (!scheduler::why_never(sandbox_, request)) continue;
    const auto is_later = [&](RunId other) {
      return other > request.run && request_of(other).priority <= request.priority;
    };
    std::rotate(std::find_if(queue.begin(), gang, is_later), gang, gang + 1);
  }
  return queue;
}

void Planner::rent_for_gang(RunId run) {
  const scheduler::Request& request = request_of(run);
  std::set<std::pair<std::string, Site>> sites;
  for (std::size_t part = 0; part < request.demand->parts.size(); ++part) {
    for (const ChoicePtr& choice : choices_for(request, part, std::nullopt))
      sites.emplace(choice->fleet, Site::of(choice->offer));
  }
  std::set<std::string> fleets;
  for (const auto& [fleet, site] : sites) fleets.insert(fleet);
  for (const scheduler::NodeClass& node_class : sandbox_.node_index().node_classes()) {
    const scheduler::Machine& machine = node_class.kind->machine;
    if (!node_class.nodes.empty() && node_class.kind->is_rented() && fleets.contains(machine.fleet))
      sites.emplace(machine.fleet, Site::of(machine.hardware.lease->offer));
  }
  std::vector<GangPurchase> purchases;
  for (const auto& [fleet, site] : sites) {
    std::optional<GangPurchase> purchase = gang_purchase_at(run, fleet, site);
    if (purchase && !purchase->machines.empty()) purchases.push_back(std::move(*purchase));
  }
  std::ranges::stable_sort(purchases, {}, &GangPurchase::cost);

  for (const GangPurchase& purchase : purchases) {
    Allowance left = allowance_;
    std::vector<Draft> drafts;
    for (const ChoicePtr& choice : purchase.machines) {
      if (!left.covers(*choice, request.project)) break;
      left.spend(*choice, request.project);
      drafts.push_back(draft_of(choice, {run}));
    }
    if (drafts.size() == purchase.machines.size()) try_out(std::move(drafts));
    if (!waits(run)) return;
  }
  if (purchases.empty()) return;
  // Smaller runs may use the fleet's free places while the gang could not start anyway. After that they may not, or
  // they would take each place as it came free.
  const std::string& fleet = purchases.front().machines.front()->fleet;
  int& free = allowance_.nodes.at(fleet);
  if (free >= std::ssize(purchases.front().machines) || waits_for_earlier_runs(request, fleet)) return;
  drain_for(request, fleet, std::ssize(purchases.front().machines) - free);
  if (std::exchange(free, 0) > 0) reserved_.try_emplace(fleet, run);
}

}  // namespace inspan::autoscaler
