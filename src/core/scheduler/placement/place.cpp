#include "core/scheduler/placement/place.h"

#include <algorithm>
#include <map>

#include "core/scheduler/placement/node_prober.h"
#include "core/scheduler/placement/victims.h"

namespace inspan::scheduler {
namespace {

// These costs are in the packing score's unit, thousandths of a GPU.
constexpr double kPerLinkDistance = 20;  // A slow link costs a job more than any remainder costs the cluster.
constexpr double kInBoundCell = 500;     // The project that owns a bound cell is likely to want the room back.
constexpr double kPreferred = 1e9;       // The node that has a job's files goes before any other.

double score_of(const JobToFit& job, const Node& node, const Use& use, const WorkloadMix& mix) {
  double score = use.devices.size() > 1 ? kPerLinkDistance * node.kind->max_distance(use.gpus()) : 0;
  score += node_preference_cost(*node.kind, node.allocations.empty(), !use.devices.empty());
  // Among empty rented machines, the one that has been empty the longest is left idle, so that it can be given back.
  if (node.kind->is_rented() && node.allocations.empty()) score -= 1e-6 * static_cast<double>(node.last_release);
  if (!job.demand.preferred.empty() && job.demand.prefers(node.name)) score -= kPreferred;
  if (job.demand.preemptible && !node.bound.empty()) score += kInBoundCell;
  if (!job.demand.spread) return score + mix.cost(node, use);
  const double free_gpus = use.devices.empty() ? 0 : 1000 * std::popcount(node.whole);
  return score - free_gpus - 1e-3 * static_cast<double>(node.free.cpus.value);
}

std::optional<NodeFit> fit_displacing(const JobToFit& job, const Node& node, GpuMask suited, const NodeAccess& access,
                                      const DisplacementRules& displacing, const NodeFits& chosen) {
  const auto is_gone = [&](const Allocation& allocation) {
    return displacing.is_gone(allocation) || std::ranges::any_of(chosen, [&](const NodeFit& node_fit) {
             return std::ranges::count(node_fit.displaced, allocation.run) > 0;
           });
  };
  Room room;
  const auto suffices = [&](const Room& free, const Room& bindable) {
    room = access.usable_room(node, free, bindable);
    return fit({job.demand, job.part, job.gpu_count}, node, room, suited).has_value();
  };
  const auto leaving =
      select_victims(node, {std::ref(displacing.price), std::ref(is_gone), std::ref(suffices), job.part.ports});
  auto use = leaving ? fit(job, node, room, suited) : tl::unexpected(Shortage{});
  if (!use) return std::nullopt;
  NodeFit node_fit{.node = node.id, .use = std::move(*use)};
  double longest = 0;
  for (const Allocation* allocation : *leaving) {
    const double price = *displacing.price(*allocation);
    if (displacing.by_waiting && allocation->ends != Time::max()) {
      longest = std::max(longest, price);
    } else {
      node_fit.cost += price;
    }
    node_fit.displaced.push_back(allocation->run);
  }
  node_fit.cost += longest;
  return node_fit;
}

// The jobs of a run must reach each other, so all are on the cluster's own machines or all in one zone of one fleet.
std::optional<NodeFits> search_gang_in_one_site(const NodeProber& prober, const Demand& demand, NodeAccess access) {
  std::map<std::string_view, int> sites;
  for (const NodeClass& node_class : prober.node_index.node_classes()) {
    if (!node_class.nodes.empty()) sites[node_class.kind->site] += static_cast<int>(node_class.nodes.size());
  }
  if (!demand.is_gang() || sites.size() < 2) return search_gang(prober, demand, access);
  const auto merit = [&](const NodeFits& node_fits) {
    const auto is_preferred = [&](const NodeFit& each) {
      return demand.prefers(prober.node_index.node(each.node).name);
    };
    return std::pair(node_fits.size(), std::ranges::count_if(node_fits, is_preferred));
  };
  std::optional<NodeFits> best;
  for (const auto& [site, nodes] : sites) {
    access.site = site;
    auto node_fits = nodes < demand.nodes() ? std::nullopt : search_gang(prober, demand, access);
    if (node_fits && (!best || merit(*node_fits) > merit(*best))) best = std::move(node_fits);
    if (best && demand.preferred.empty() && std::ssize(*best) == demand.most_nodes()) break;
  }
  return best;
}

// Gives each job the node that it had before, where that node is among those of its group.
std::optional<NodeFits> with_former_ranks(const NodeIndex& node_index, const Demand& demand,
                                          std::optional<NodeFits> node_fits) {
  if (!node_fits || demand.preferred.empty()) return node_fits;
  std::map<std::string_view, int> former;
  for (int job = 0; job < std::min(std::ssize(demand.preferred), std::ssize(*node_fits)); ++job)
    former[demand.preferred[job]] = job;
  for (int job = 0; job < std::ssize(*node_fits); ++job) {
    // Each swap puts one node in its place for good.
    for (auto own = former.find(node_index.node((*node_fits)[job].node).name);
         own != former.end() && own->second != job && &demand.part_of(own->second) == &demand.part_of(job);
         own = former.find(node_index.node((*node_fits)[job].node).name))
      std::swap((*node_fits)[job], (*node_fits)[own->second]);
  }
  return node_fits;
}

std::optional<NodeFits> place_anywhere(const NodeProber& prober, const Demand& demand, const NodeAccess& access) {
  // The search for one job looks only at the best few nodes, which need not include the preferred one.
  if (demand.is_gang() || !demand.preferred.empty()) return search_gang_in_one_site(prober, demand, access);
  std::optional<NodeFit> node_fit = search(prober, demand, access);
  if (!node_fit) return std::nullopt;
  NodeFits node_fits;
  node_fits.push_back(std::move(*node_fit));
  return node_fits;
}

// Tries to keep the run off all the nodes that it avoids or, failing that, off those that failed it last. Returns
// `usual` if no other placement has as many GPUs.
NodeFits place_elsewhere(const NodeProber& prober, const Demand& demand, const NodeAccess& access, NodeFits usual) {
  for (auto first = demand.avoided.begin(); first != demand.avoided.end(); ++first) {
    NodeAccess narrower = access;
    for (auto name = first; name != demand.avoided.end(); ++name) {
      if (const std::optional<NodeId> id = prober.node_index.find(*name)) narrower.barred.push_back(*id);
    }
    if (std::ranges::find_first_of(usual, narrower.barred, {}, &NodeFit::node) == usual.end()) break;
    std::optional<NodeFits> other = place_anywhere(prober, demand, narrower);
    if (other && other->size() >= usual.size() && load_of(*other).gpus >= load_of(usual).gpus) return std::move(*other);
  }
  return usual;
}

}  // namespace

double node_preference_cost(const NodeKind& kind, bool is_empty, bool takes_gpus) {
  constexpr double kRented = 5000;
  constexpr double kBesideGpus = 100;
  const double rent = is_empty ? 2 * kRented : kRented;
  return (kind.is_rented() ? rent : 0) + (takes_gpus || kind.hardware().gpus.empty() ? 0 : kBesideGpus);
}

std::optional<NodeFit> NodeProber::probe(const JobToFit& job, const Node& node, GpuMask suited,
                                         const NodeAccess& access, const NodeFits& chosen) const {
  if (std::ranges::count(access.barred, node.id) > 0) return std::nullopt;
  std::optional<NodeFit> node_fit;
  if (displacing != nullptr) {
    node_fit = fit_displacing(job, node, suited, access, *displacing, chosen);
  } else if (auto use = access.restricts(node) ? fit(job, node, access.usable_room(node), suited)
                                               : fit(job, node, node.free, suited);
             use && !busy_port(job.part, node)) {
    node_fit = {.node = node.id, .use = std::move(*use)};
  }
  if (!node_fit || (access.cap && node_fit->use.load().gpus > std::max(access.cap->gpus, {}))) return std::nullopt;
  if (access.cap && node_fit->use.cost > access.cap->cost) return std::nullopt;
  node_fit->score = score_of(job, node, node_fit->use, mix);
  return node_fit;
}

Load load_of(const NodeFits& node_fits) {
  Load load{.runs = 1};
  for (const NodeFit& node_fit : node_fits) load += node_fit.use.load();
  return load;
}

std::optional<NodeFits> place(const NodeIndex& node_index, const WorkloadMix& mix, const Demand& demand,
                              const NodeAccess& access) {
  const NodeProber prober{node_index, mix};
  std::optional<NodeFits> node_fits = place_anywhere(prober, demand, access);
  if (node_fits && !demand.avoided.empty()) node_fits = place_elsewhere(prober, demand, access, std::move(*node_fits));
  return with_former_ranks(node_index, demand, std::move(node_fits));
}

std::optional<NodeFits> place_displacing(const NodeIndex& node_index, const WorkloadMix& mix, const Demand& demand,
                                         const NodeAccess& access, const DisplacementRules& displacing) {
  return with_former_ranks(node_index, demand, search_gang_in_one_site({node_index, mix, &displacing}, demand, access));
}

KindMask kinds_for(const NodeIndex& node_index, const Demand& demand) {
  KindMask kinds = 0;
  for (const NodeClassId node_class : node_index.node_classes().ids()) {
    for (const DemandPart& part : demand.parts) {
      const auto suited = suited_gpus(demand, part, *node_index.node_classes()[node_class].kind);
      if (suited && std::popcount(*suited) >= part.least_gpus()) kinds |= kind_bit(node_class);
    }
  }
  return kinds;
}

}  // namespace inspan::scheduler
