#include "core/scheduler/placement/place.h"

#include <algorithm>

#include "core/scheduler/placement/probe.h"
#include "core/scheduler/placement/victims.h"

namespace inspan::scheduler {
namespace {

// These costs are in the packing score's unit, thousandths of a GPU.
constexpr double kPerLinkDistance = 20;  // A slow link costs a job more than any remainder costs the cluster.
constexpr double kInBoundCell = 500;  // The project that owns a bound cell is likely to want the room back.

double score_of(const Job& job, const Node& node, const Use& use, const Mix& mix) {
  double score = use.devices.size() > 1 ? kPerLinkDistance * node.kind->width(use.gpus()) : 0;
  score += cost_of_keeping(*node.kind, node.tenants.empty(), !use.devices.empty());
  // Among empty rented machines, the one that has been empty the longest is left idle, so that it can be given back.
  if (node.kind->is_rented() && node.tenants.empty()) score -= 1e-6 * static_cast<double>(node.last_release);
  if (job.demand.preemptible && !node.bound.empty()) score += kInBoundCell;
  if (!job.demand.spread) return score + mix.cost(node, use);
  const double free_gpus = use.devices.empty() ? 0 : 1000 * std::popcount(node.whole);
  return score - free_gpus - 1e-3 * static_cast<double>(node.free.cpus.value);
}

std::optional<Spot> displacing_spot(const Job& job, const Node& node, GpuMask suited, const Access& access,
                                    const Displacing& displacing, const Spots& chosen) {
  const auto is_gone = [&](const Tenant& tenant) {
    return displacing.is_gone(tenant) || std::ranges::any_of(chosen, [&](const Spot& spot) {
             return std::ranges::count(spot.displaced, tenant.run) > 0;
           });
  };
  Room room;
  const auto suffices = [&](const Room& free, const Room& firm) {
    room = access.narrowed(node, free, firm);
    return fit({job.demand, job.part, job.gpu_count}, node, room, suited).has_value();
  };
  const auto leaving = clear(node, {std::ref(displacing.price), std::ref(is_gone), std::ref(suffices), job.part.ports});
  auto use = leaving ? fit(job, node, room, suited) : tl::unexpected(Shortage{});
  if (!use) return std::nullopt;
  Spot spot{.node = node.id, .use = std::move(*use)};
  double longest = 0;
  for (const Tenant* tenant : *leaving) {
    const double price = *displacing.price(*tenant);
    if (displacing.by_waiting && tenant->ends != Time::max()) {
      longest = std::max(longest, price);
    } else {
      spot.cost += price;
    }
    spot.displaced.push_back(tenant->run);
  }
  spot.cost += longest;
  return spot;
}

// The jobs of a run must reach each other, so all are on the cluster's own machines or all in one zone of one fleet.
std::optional<Spots> gather_in_one_site(const Prober& prober, const Demand& demand, Access access) {
  std::map<std::string_view, int> sites;
  for (const Shelf& shelf : prober.books.shelves()) {
    if (!shelf.nodes.empty()) sites[shelf.kind->site] += static_cast<int>(shelf.nodes.size());
  }
  if (demand.nodes() == 1 || sites.size() < 2) return gather(prober, demand, access);
  for (const auto& [site, nodes] : sites) {
    access.site = site;
    if (auto spots = nodes < demand.nodes() ? std::nullopt : gather(prober, demand, access)) return spots;
  }
  return std::nullopt;
}

std::optional<Spots> place_anywhere(const Prober& prober, const Demand& demand, const Access& access) {
  if (demand.nodes() > 1) return gather_in_one_site(prober, demand, access);
  std::optional<Spot> spot = search(prober, demand, access);
  if (!spot) return std::nullopt;
  Spots spots;
  spots.push_back(std::move(*spot));
  return spots;
}

// Tries to keep the run off all the nodes that it avoids or, failing that, off those that failed it last. Returns
// `usual` if no other placement has as many GPUs.
Spots place_elsewhere(const Prober& prober, const Demand& demand, const Access& access, Spots usual) {
  for (auto first = demand.avoided.begin(); first != demand.avoided.end(); ++first) {
    Access narrower = access;
    for (auto name = first; name != demand.avoided.end(); ++name) {
      if (const std::optional<NodeId> id = prober.books.find(*name)) narrower.barred.push_back(*id);
    }
    if (std::ranges::find_first_of(usual, narrower.barred, {}, &Spot::node) == usual.end()) break;
    std::optional<Spots> other = place_anywhere(prober, demand, narrower);
    if (other && load_of(*other).gpus >= load_of(usual).gpus) return std::move(*other);
  }
  return usual;
}

}  // namespace

double cost_of_keeping(const Kind& kind, bool is_empty, bool takes_gpus) {
  constexpr double kRented = 5000;
  constexpr double kBesideGpus = 100;
  const double rent = is_empty ? 2 * kRented : kRented;
  return (kind.is_rented() ? rent : 0) + (takes_gpus || kind.hardware().gpus.empty() ? 0 : kBesideGpus);
}

std::optional<Spot> Prober::probe(const Job& job, const Node& node, GpuMask suited, const Access& access,
                                  const Spots& chosen) const {
  if (std::ranges::count(access.barred, node.id) > 0) return std::nullopt;
  std::optional<Spot> spot;
  if (displacing != nullptr) {
    spot = displacing_spot(job, node, suited, access, *displacing, chosen);
  } else if (auto use = access.narrows(node) ? fit(job, node, access.narrowed(node), suited)
                                             : fit(job, node, node.free, suited);
             use && !busy_port(job.part, node)) {
    spot = {.node = node.id, .use = std::move(*use)};
  }
  if (!spot || (access.cap && spot->use.load().gpus > std::max(access.cap->gpus, {}))) return std::nullopt;
  if (access.cap && spot->use.cost > access.cap->cost) return std::nullopt;
  spot->score = score_of(job, node, spot->use, mix);
  return spot;
}

Load load_of(const Spots& spots) {
  Load load{.runs = 1};
  for (const Spot& spot : spots) load += spot.use.load();
  return load;
}

std::optional<Spots> place(const Books& books, const Mix& mix, const Demand& demand, const Access& access) {
  const Prober prober{books, mix};
  std::optional<Spots> spots = place_anywhere(prober, demand, access);
  if (!spots || demand.avoided.empty()) return spots;
  return place_elsewhere(prober, demand, access, std::move(*spots));
}

std::optional<Spots> place_displacing(const Books& books, const Mix& mix, const Demand& demand, const Access& access,
                                      const Displacing& displacing) {
  return gather_in_one_site({books, mix, &displacing}, demand, access);
}

KindMask kinds_for(const Books& books, const Demand& demand) {
  KindMask kinds = 0;
  for (int shelf = 0; shelf < std::ssize(books.shelves()); ++shelf) {
    for (const Part& part : demand.parts) {
      const auto suited = suited_gpus(demand, part, *books.shelves()[shelf].kind);
      if (suited && std::popcount(*suited) >= part.least_gpus()) kinds |= kind_bit(shelf);
    }
  }
  return kinds;
}

}  // namespace inspan::scheduler
