#include "core/scheduler/guarantees/cell_binding.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <span>

#include "core/scheduler/placement/victims.h"

namespace inspan::scheduler {
namespace {

// These costs count against a GPU, beside the price of evicting the preemptible work on it.
constexpr double kShared = 1e-3;
constexpr double kOutOfShape = 1e12;
constexpr double kOccupied = 1e15;

// Taking a node that is held for another run costs more than evicting any preemptible work.
constexpr double kHeld = 1e10;
// So does taking the node that another job of the same healing run has its files on, though that is the lesser harm.
constexpr double kHeldForPeer = kHeld / 2;

// Once a block is found, at most this many more are tried where preemptible work would have to go.
constexpr int kMaxEvictionsWeighed = 64;

using VictimList = std::vector<RunId>;

bool is_gone(const Allocation& allocation, const VictimList& all_victims) {
  return allocation.phase == Phase::leaving || std::ranges::count(all_victims, allocation.run) > 0;
}

// Maps the member's GPUs to the block's. Only GPUs in use are tied, and any real GPU will do that has the same links to
// those as the member's GPU has. So the cell keeps its shape, and preemptible work can be avoided.
struct GpuMapping {
  const Node& host;
  int first;
  int size;
  const VictimList& all_victims;
  Time now;
  // For each of the member's GPUs, its index in the block, or -1 where it is not tied.
  std::array<std::int8_t, kMaxGpusPerNode> places;
  // The runs whose eviction is already counted in `cost`.
  boost::container::small_vector<RunId, 8> paid;
  double cost = 0;

  int position(int place) const { return host.kind->topology.order[first + place]; }

  double cost_of(const DeviceUse& device, int place) const {
    const GpuTopology& topology = host.kind->topology;
    double sum = 0;
    for (int other = 0; other < size; ++other) {
      if (places[other] == place) return std::numeric_limits<double>::infinity();
      if (places[other] >= 0 && topology.link(device.position, other) != topology.link(place, places[other]))
        sum = kOutOfShape;
    }
    const GpuMask gpu = bit(position(place));
    if ((host.whole & gpu) != 0) return sum;
    const DeviceRoom& free = host.free.devices[position(place)];
    const bool has_room = device.memory <= free.memory && device.compute <= free.compute;
    if (!has_room && (host.withheld_use().gpus() & gpu) != 0) sum += kOccupied;
    for (const Allocation& allocation : host.allocations) {
      if ((allocation.use.gpus() & gpu) == 0) continue;
      sum += kShared;
      if (has_room || is_gone(allocation, all_victims) || std::ranges::count(paid, allocation.run) > 0) continue;
      sum += allocation.is_evictable() ? eviction_price(allocation, now) : kOccupied;
    }
    return sum;
  }

  void tie(const DeviceUse& device, int place) {
    cost += cost_of(device, place);
    places[device.position] = static_cast<std::int8_t>(place);
    for (const Allocation& allocation : host.allocations) {
      if ((allocation.use.gpus() & bit(position(place))) != 0) paid.push_back(allocation.run);
    }
  }

  void tie_cheapest(const DeviceUse& device) {
    std::pair<double, int> best{cost_of(device, 0), 0};
    for (int place = 1; place < size && best.first > 0; ++place) best = std::min(best, {cost_of(device, place), place});
    tie(device, best.second);
  }
};

// Binds the members for the jobs of one run.
struct CellBinder {
  Cells& cells;
  Pool& cluster;
  VirtualCluster& virtual_cluster;
  const Demand& demand;
  Time now;
  VictimList all_victims;
  std::string_view former_node;  // The node that the job which is being bound had in its last attempt.

  GpuMapping mapping_of(const Node& member, const Node& host, int block) const {
    const GpuTopology& topology = host.kind->topology;
    GpuMapping mapping{host, topology.blocks[block].first, topology.sizes[topology.blocks[block].level], all_victims,
                       now};
    mapping.places.fill(-1);
    for (const Allocation& allocation : member.allocations) {
      if (is_gone(allocation, all_victims)) continue;
      const Use& real = host.allocation(allocation.run)->use;
      for (std::size_t at = 0; at < real.devices.size(); ++at) {
        const auto place =
            std::ranges::find(topology.order, real.devices[at].position) - topology.order.begin() - mapping.first;
        mapping.places[allocation.use.devices[at].position] = static_cast<std::int8_t>(place);
      }
    }
    return mapping;
  }

  // Ties the GPUs of `use` that are not tied yet. The first GPU decides which group the others are in, so each place is
  // tried for it.
  static GpuMapping extended(const GpuMapping& tied, const Use& use) {
    std::vector<DeviceUse> loose;
    std::ranges::copy_if(use.devices, std::back_inserter(loose),
                         [&](const DeviceUse& device) { return tied.places[device.position] < 0; });
    std::optional<GpuMapping> best;
    for (int place = 0; !loose.empty() && place < tied.size && (!best || best->cost > 0); ++place) {
      GpuMapping trial = tied;
      trial.tie(loose.front(), place);
      if (best && trial.cost >= best->cost) continue;
      for (const DeviceUse& device : std::span(loose).subspan(1)) trial.tie_cheapest(device);
      if (!best || trial.cost < best->cost) best.emplace(trial);
    }
    return best.value_or(tied);
  }

  std::optional<BoundFit> fit_in_block(const NodeFit& node_fit, const DemandPart& part, const Node& host,
                                       int block) const {
    if (refusal_of(demand, host)) return std::nullopt;
    const GpuMapping mapping =
        extended(mapping_of(virtual_cluster.pool.node_index.node(node_fit.node), host, block), node_fit.use);
    const MemberId id = virtual_cluster.members.at(node_fit.node);
    BoundFit bound_fit{{.node = host.id, .use = node_fit.use}, {id.cell.value(), id.member, mapping.first}};
    Use& use = bound_fit.node_fit.use;
    std::ranges::sort(use.devices, {},
                      [&](const DeviceUse& device) { return mapping.position(mapping.places[device.position]); });
    for (DeviceUse& device : use.devices) {
      bound_fit.binding.gpus.push_back(device.position);
      device.position = mapping.position(mapping.places[device.position]);
    }
    const auto has_all = [&](GpuMask group) { return (use.gpus() & ~group) == 0; };
    if (demand.within == Locality::link && mapping.cost >= kOutOfShape &&
        std::ranges::none_of(host.kind->link_groups, has_all))
      return std::nullopt;

    const auto price = [&](const Allocation& allocation) {
      return allocation.is_evictable() ? std::optional(eviction_price(allocation, now)) : std::nullopt;
    };
    const auto victims =
        select_victims(host, {price, [&](const Allocation& allocation) { return is_gone(allocation, all_victims); },
                              [&](const Room& free, const Room& /*unused*/) { return free.can_fit(use); }, part.ports});
    if (!victims) return std::nullopt;
    for (const Allocation* victim : *victims) {
      bound_fit.node_fit.cost += *price(*victim);
      bound_fit.node_fit.displaced.push_back(victim->run);
    }
    return bound_fit;
  }

  double eviction_cost_of(const Node& host, GpuMask gpus) const {
    double sum = 0;
    if ((gpus & ~host.whole) == 0) return sum;
    for (const Allocation& allocation : host.allocations) {
      if ((allocation.use.gpus() & gpus) != 0 && !is_gone(allocation, all_victims))
        sum += eviction_price(allocation, now);
    }
    return sum;
  }

  // Returns the racks that can hold a cell of `size` nodes, of which `used` are wanted now. The cheapest rack comes
  // first.
  std::vector<std::string> racks_for(const NodeClass& node_class, std::size_t used, std::size_t size) const {
    std::map<std::string, std::vector<double>> racks;
    for (const NodeId id : node_class.nodes_with_free_cells.back()) {
      const Node& host = cluster.node_index.node(id);
      if (!host.rack.empty())
        racks[host.rack].push_back(eviction_cost_of(host, host.kind->topology.blocks.front().gpus));
    }
    std::vector<std::tuple<double, std::size_t, std::string>> ranked;
    for (auto& [rack, costs] : racks) {
      if (costs.size() < size) continue;
      std::ranges::sort(costs);
      ranked.emplace_back(std::accumulate(costs.begin(), costs.begin() + static_cast<std::ptrdiff_t>(used), 0.0),
                          costs.size(), rack);
    }
    std::ranges::sort(ranked);
    std::vector<std::string> names;
    names.reserve(ranked.size());
    for (auto& each : ranked) names.push_back(std::move(std::get<std::string>(each)));
    return names;
  }

  // The order of preference among blocks. Evicting nobody comes first. Then come the job's former node, keeping off
  // nodes that are reserved or avoided, staying in the rack, having little to evict later, and splitting the smallest
  // free block, as a buddy allocator does.
  using Rank = std::tuple<double, int, bool, double, int>;
  struct BestBlock {
    std::optional<BoundFit> bound_fit;
    int block = 0;
    Rank rank;
    int weighed = 0;
  };

  void consider(const NodeFit& node_fit, const DemandPart& part, const Node& host, const std::string& rack,
                BestBlock& best) const {
    const MemberId id = virtual_cluster.members.at(node_fit.node);
    const int level = cells.all.at(id.cell).level;
    const GpuTopology& topology = host.kind->topology;
    const bool unwanted = std::ranges::count(demand.avoided, host.name) > 0 ||
                          std::ranges::any_of(cluster.reservations,
                                              [&](const auto& entry) { return entry.second.places.contains(host.id); });
    // A node that another job of the run had is left for that job.
    const int distaste = host.name == former_node ? -1 : static_cast<int>(unwanted || demand.prefers(host.name));
    const bool is_held = std::ranges::any_of(cluster.holds, [&](const auto& entry) {
      return entry.second.holder != demand.healing && entry.second.places.contains(host.id);
    });
    const bool is_peers = demand.healing.is_set() && host.name != former_node && demand.prefers(host.name);
    const double hold_cost = (is_held ? kHeld : 0) + (is_peers ? kHeldForPeer : 0);
    topology.each_free(host.bindable.whole_gpus(host.kind->hardware()), [&](int outer) {
      for (int block = outer; block < topology.blocks[outer].end; ++block) {
        if (topology.blocks[block].level != level) continue;
        const GpuMask gpus = topology.blocks[block].gpus;
        const bool crowded =
            part.share() == nullptr && std::popcount(gpus & host.whole) < std::ssize(node_fit.use.devices);
        if (best.bound_fit && crowded && (std::get<0>(best.rank) == 0 || best.weighed >= kMaxEvictionsWeighed))
          continue;
        Rank rank{hold_cost, distaste, !rack.empty() && host.rack != rack, eviction_cost_of(host, gpus),
                  topology.blocks[outer].level};
        if (best.bound_fit && rank >= best.rank) continue;
        if (!host.bindable.can_fit(host.kind->cell_at(block)) || !cells.may_bind(cluster, id, host, block)) continue;
        std::optional<BoundFit> bound_fit = fit_in_block(node_fit, part, host, block);
        if (!bound_fit) continue;
        std::get<0>(rank) += bound_fit->node_fit.cost;
        best.weighed += crowded ? 1 : 0;
        if (!best.bound_fit || rank < best.rank) best = {std::move(bound_fit), block, rank, best.weighed};
      }
    });
  }

  std::optional<BoundFit> bind(const NodeFit& node_fit, const DemandPart& part, const std::string& rack,
                               bool must_be_there) {
    const MemberId id = virtual_cluster.members.at(node_fit.node);
    const Cell& cell = cells.all.at(id.cell);
    const NodeClass& node_class = cluster.node_index.node_classes()[cell.node_class];
    BestBlock best;
    for (int level = cell.level; level < std::ssize(node_class.nodes_with_free_cells); ++level) {
      for (const NodeId host : node_class.nodes_with_free_cells[level]) {
        if (best.bound_fit && best.rank <= Rank{0, former_node.empty() ? 0 : -1, false, 0, level}) break;
        if (!must_be_there || cluster.node_index.node(host).rack == rack)
          consider(node_fit, part, cluster.node_index.node(host), rack, best);
      }
    }
    if (best.bound_fit) cells.bind(cluster, id, best.bound_fit->node_fit.node, best.block);
    return std::move(best.bound_fit);
  }

  // Finds the hardware for one job. `rack` is where the run's other jobs are, if anywhere yet.
  std::optional<BoundFit> bind_job(const NodeFits& node_fits, int job, std::string& rack) {
    const NodeFit& node_fit = node_fits[job];
    const DemandPart& part = demand.part_of(job);
    former_node = job < std::ssize(demand.preferred) ? demand.preferred[job] : std::string_view();
    const MemberId id = virtual_cluster.members.at(node_fit.node);
    const Cell& cell = cells.all.at(id.cell);
    if (const CellMember& member = cells.member(id); member.host)
      return fit_in_block(node_fit, part, cluster.node_index.node(*member.host), member.block);
    const NodeClass& node_class = cluster.node_index.node_classes()[cell.node_class];
    if (!cell.rack.empty()) return bind(node_fit, part, cell.rack, true);
    if (is_rack_cell(cell.record.shape)) {
      const auto used = std::ranges::count(
          node_fits, id.cell, [&](const NodeFit& each) { return virtual_cluster.members.at(each.node).cell; });
      for (const std::string& each : racks_for(node_class, used, cell.owed())) {
        if (auto bound_fit = bind(node_fit, part, each, true)) return bound_fit;
      }
      return std::nullopt;
    }
    if (rack.empty() && node_fits.size() > 1 && !demand.spread && !node_class.supply.racks.empty()) {
      const std::vector<std::string> racks = racks_for(node_class, node_fits.size() - job, node_fits.size() - job);
      if (!racks.empty()) rack = racks.front();
    }
    return bind(node_fit, part, rack, false);
  }
};

}  // namespace

tl::expected<std::vector<BoundFit>, NodeId> bind_to_hardware(Cells& cells, Pool& cluster, ProjectId project_id,
                                                             const Demand& demand, const NodeFits& node_fits,
                                                             Time now) {
  CellBinder binder{cells, cluster, cells.virtual_clusters.at(project_id), demand, now};
  std::vector<MemberId> unbound;
  std::string rack;
  for (const NodeFit& node_fit : node_fits) {
    binder.all_victims.insert(binder.all_victims.end(), node_fit.displaced.begin(), node_fit.displaced.end());
    const MemberId id = binder.virtual_cluster.members.at(node_fit.node);
    const std::optional<NodeId> host = cells.member(id).host;
    if (!host) unbound.push_back(id);
    if (host && !demand.spread) rack = cluster.node_index.node(*host).rack;
  }
  std::vector<BoundFit> all;
  for (int job = 0; job < std::ssize(node_fits); ++job) {
    std::optional<BoundFit> bound_fit = binder.bind_job(node_fits, job, rack);
    if (!bound_fit) {
      for (const MemberId id : unbound) {
        if (cells.member(id).host) cells.unbind(cluster, id);
      }
      cells.blocked_members.insert(binder.virtual_cluster.members.at(node_fits[job].node));
      return tl::unexpected(node_fits[job].node);
    }
    if (rack.empty() && !demand.spread) rack = cluster.node_index.node(bound_fit->node_fit.node).rack;
    std::vector<RunId>& victims = bound_fit->node_fit.displaced;
    binder.all_victims.insert(binder.all_victims.end(), victims.begin(), victims.end());
    victims.insert(victims.end(), node_fits[job].displaced.begin(), node_fits[job].displaced.end());
    all.push_back(std::move(*bound_fit));
  }
  return all;
}

}  // namespace inspan::scheduler
