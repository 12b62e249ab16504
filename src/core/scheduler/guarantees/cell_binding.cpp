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

// Once a block is found, at most this many more are tried where preemptible work would have to go.
constexpr int kMostEvictionsWeighed = 64;

using Doomed = std::vector<RunId>;

bool is_gone(const Tenant& tenant, const Doomed& doomed) {
  return tenant.phase == Phase::leaving || std::ranges::count(doomed, tenant.run) > 0;
}

// Maps the member's GPUs to the block's. Only GPUs in use are tied, and any real GPU will do that has the same links to
// those as the member's GPU has. So the cell keeps its shape, and preemptible work can be avoided.
struct Mapping {
  const Node& host;
  int first;
  int size;
  const Doomed& doomed;
  Time now;
  // For each of the member's GPUs, its index in the block, or -1 where it is not tied.
  std::array<std::int8_t, kMostGpusOnNode> places;
  // The runs whose eviction is already counted in `cost`.
  boost::container::small_vector<RunId, 8> paid;
  double cost = 0;

  int position(int place) const { return host.kind->ladder.order[first + place]; }

  double cost_of(const DeviceUse& device, int place) const {
    const Ladder& ladder = host.kind->ladder;
    double sum = 0;
    for (int other = 0; other < size; ++other) {
      if (places[other] == place) return std::numeric_limits<double>::infinity();
      if (places[other] >= 0 && ladder.link(device.position, other) != ladder.link(place, places[other]))
        sum = kOutOfShape;
    }
    const GpuMask gpu = bit(position(place));
    if ((host.whole & gpu) != 0) return sum;
    const DeviceRoom& free = host.free.devices[position(place)];
    const bool has_room = device.memory <= free.memory && device.compute <= free.compute;
    if (!has_room && (host.withheld_use().gpus() & gpu) != 0) sum += kOccupied;
    for (const Tenant& tenant : host.tenants) {
      if ((tenant.use.gpus() & gpu) == 0) continue;
      sum += kShared;
      if (has_room || is_gone(tenant, doomed) || std::ranges::count(paid, tenant.run) > 0) continue;
      sum += tenant.is_borrower() ? eviction_price(tenant, now) : kOccupied;
    }
    return sum;
  }

  void tie(const DeviceUse& device, int place) {
    cost += cost_of(device, place);
    places[device.position] = static_cast<std::int8_t>(place);
    for (const Tenant& tenant : host.tenants) {
      if ((tenant.use.gpus() & bit(position(place))) != 0) paid.push_back(tenant.run);
    }
  }

  void tie_cheapest(const DeviceUse& device) {
    std::pair<double, int> best{cost_of(device, 0), 0};
    for (int place = 1; place < size && best.first > 0; ++place) best = std::min(best, {cost_of(device, place), place});
    tie(device, best.second);
  }
};

// Binds the members for the jobs of one run.
struct Seating {
  Cells& cells;
  Pool& cluster;
  Estate& estate;
  const Demand& demand;
  Time now;
  Doomed doomed;

  Mapping mapping_of(const Node& member, const Node& host, int block) const {
    const Ladder& ladder = host.kind->ladder;
    Mapping mapping{host, ladder.blocks[block].first, ladder.sizes[ladder.blocks[block].level], doomed, now};
    mapping.places.fill(-1);
    for (const Tenant& tenant : member.tenants) {
      if (is_gone(tenant, doomed)) continue;
      const Use& real = host.tenant(tenant.run)->use;
      for (std::size_t at = 0; at < real.devices.size(); ++at) {
        const auto place =
            std::ranges::find(ladder.order, real.devices[at].position) - ladder.order.begin() - mapping.first;
        mapping.places[tenant.use.devices[at].position] = static_cast<std::int8_t>(place);
      }
    }
    return mapping;
  }

  // Ties the GPUs of `use` that are not tied yet. The first GPU decides which group the others are in, so each place is
  // tried for it.
  static Mapping extended(const Mapping& tied, const Use& use) {
    std::vector<DeviceUse> loose;
    std::ranges::copy_if(use.devices, std::back_inserter(loose),
                         [&](const DeviceUse& device) { return tied.places[device.position] < 0; });
    std::optional<Mapping> best;
    for (int place = 0; !loose.empty() && place < tied.size && (!best || best->cost > 0); ++place) {
      Mapping trial = tied;
      trial.tie(loose.front(), place);
      if (best && trial.cost >= best->cost) continue;
      for (const DeviceUse& device : std::span(loose).subspan(1)) trial.tie_cheapest(device);
      if (!best || trial.cost < best->cost) best.emplace(trial);
    }
    return best.value_or(tied);
  }

  std::optional<Seated> seat_at(const Spot& spot, const Part& part, const Node& host, int block) const {
    if (refusal_of(demand, host)) return std::nullopt;
    const Mapping mapping = extended(mapping_of(estate.pool.books.node(spot.node), host, block), spot.use);
    const MemberId id = estate.members.at(spot.node);
    Seated seated{{.node = host.id, .use = spot.use}, {id.cell, id.member, mapping.first}};
    Use& use = seated.spot.use;
    std::ranges::sort(use.devices, {},
                      [&](const DeviceUse& device) { return mapping.position(mapping.places[device.position]); });
    for (DeviceUse& device : use.devices) {
      seated.seat.gpus.push_back(device.position);
      device.position = mapping.position(mapping.places[device.position]);
    }
    const auto has_all = [&](GpuMask group) { return (use.gpus() & ~group) == 0; };
    if (demand.within == Within::link && mapping.cost >= kOutOfShape &&
        std::ranges::none_of(host.kind->link_groups, has_all))
      return std::nullopt;

    const auto price = [&](const Tenant& tenant) {
      return tenant.is_borrower() ? std::optional(eviction_price(tenant, now)) : std::nullopt;
    };
    const auto victims =
        clear(host, {price, [&](const Tenant& tenant) { return is_gone(tenant, doomed); },
                     [&](const Room& free, const Room& /*unused*/) { return free.holds(use); }, part.ports});
    if (!victims) return std::nullopt;
    for (const Tenant* victim : *victims) {
      seated.spot.cost += *price(*victim);
      seated.spot.displaced.push_back(victim->run);
    }
    return seated;
  }

  double borrowed(const Node& host, GpuMask gpus) const {
    double sum = 0;
    if ((gpus & ~host.whole) == 0) return sum;
    for (const Tenant& tenant : host.tenants) {
      if ((tenant.use.gpus() & gpus) != 0 && !is_gone(tenant, doomed)) sum += eviction_price(tenant, now);
    }
    return sum;
  }

  // Returns the racks that can hold a cell of `size` nodes, of which `used` are wanted now. The cheapest rack comes
  // first.
  std::vector<std::string> racks_for(const Shelf& shelf, std::size_t used, std::size_t size) const {
    std::map<std::string, std::vector<double>> racks;
    for (const NodeId id : shelf.offering.back()) {
      const Node& host = cluster.books.node(id);
      if (!host.rack.empty()) racks[host.rack].push_back(borrowed(host, host.kind->ladder.blocks.front().gpus));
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

  // The order of preference among blocks. Evicting nobody comes first. Then come keeping off nodes that are reserved or
  // avoided, staying in the rack, having little to evict later, and splitting the smallest free block, as a buddy
  // allocator does.
  using Rank = std::tuple<double, bool, bool, double, int>;
  struct Binding {
    std::optional<Seated> seated;
    int block = 0;
    Rank rank;
    int weighed = 0;
  };

  void consider(const Spot& spot, const Part& part, const Node& host, const std::string& rack, Binding& best) const {
    const MemberId id = estate.members.at(spot.node);
    const int level = cells.all.at(id.cell).level;
    const Ladder& ladder = host.kind->ladder;
    const bool unwanted =
        std::ranges::count(demand.avoided, host.name) > 0 ||
        std::ranges::any_of(cluster.holds, [&](const auto& entry) { return entry.second.places.contains(host.id); });
    ladder.each_free(host.firm.whole_gpus(host.kind->hardware()), [&](int outer) {
      for (int block = outer; block < ladder.blocks[outer].end; ++block) {
        if (ladder.blocks[block].level != level) continue;
        const GpuMask gpus = ladder.blocks[block].gpus;
        const bool crowded = part.share() == nullptr && std::popcount(gpus & host.whole) < std::ssize(spot.use.devices);
        if (best.seated && crowded && (std::get<0>(best.rank) == 0 || best.weighed >= kMostEvictionsWeighed)) continue;
        Rank rank{0, unwanted, !rack.empty() && host.rack != rack, borrowed(host, gpus), ladder.blocks[outer].level};
        if (best.seated && rank >= best.rank) continue;
        if (!host.firm.holds(host.kind->cell_at(block)) || !cells.may_bind(cluster, id, host, block)) continue;
        std::optional<Seated> seated = seat_at(spot, part, host, block);
        if (!seated) continue;
        std::get<0>(rank) = seated->spot.cost;
        best.weighed += crowded ? 1 : 0;
        if (!best.seated || rank < best.rank) best = {std::move(seated), block, rank, best.weighed};
      }
    });
  }

  std::optional<Seated> bind(const Spot& spot, const Part& part, const std::string& rack, bool must_be_there) {
    const MemberId id = estate.members.at(spot.node);
    const Cell& cell = cells.all.at(id.cell);
    const Shelf& shelf = cluster.books.shelves()[cell.shelf];
    Binding best;
    for (int level = cell.level; level < std::ssize(shelf.offering); ++level) {
      for (const NodeId host : shelf.offering[level]) {
        if (best.seated && best.rank <= Rank{0, false, false, 0, level}) break;
        if (!must_be_there || cluster.books.node(host).rack == rack)
          consider(spot, part, cluster.books.node(host), rack, best);
      }
    }
    if (best.seated) cells.bind(cluster, id, best.seated->spot.node, best.block);
    return std::move(best.seated);
  }

  // Finds the hardware for one job. `rack` is where the run's other jobs are, if anywhere yet.
  std::optional<Seated> seat_job(const Spots& spots, int job, std::string& rack) {
    const Spot& spot = spots[job];
    const Part& part = demand.part_of(job);
    const MemberId id = estate.members.at(spot.node);
    const Cell& cell = cells.all.at(id.cell);
    if (const Member& member = cells.member(id); member.host)
      return seat_at(spot, part, cluster.books.node(*member.host), member.block);
    const Shelf& shelf = cluster.books.shelves()[cell.shelf];
    if (!cell.rack.empty()) return bind(spot, part, cell.rack, true);
    if (is_rack_cell(cell.record.shape)) {
      const auto used =
          std::ranges::count(spots, id.cell, [&](const Spot& each) { return estate.members.at(each.node).cell; });
      for (const std::string& each : racks_for(shelf, used, cell.owed())) {
        if (auto seated = bind(spot, part, each, true)) return seated;
      }
      return std::nullopt;
    }
    if (rack.empty() && spots.size() > 1 && !demand.spread && !shelf.stock.racks.empty()) {
      const std::vector<std::string> racks = racks_for(shelf, spots.size() - job, spots.size() - job);
      if (!racks.empty()) rack = racks.front();
    }
    return bind(spot, part, rack, false);
  }
};

}  // namespace

tl::expected<std::vector<Seated>, NodeId> seat(Cells& cells, Pool& cluster, int team, const Demand& demand,
                                               const Spots& spots, Time now) {
  Seating seating{cells, cluster, cells.estates.at(team), demand, now};
  std::vector<MemberId> unbound;
  std::string rack;
  for (const Spot& spot : spots) {
    seating.doomed.insert(seating.doomed.end(), spot.displaced.begin(), spot.displaced.end());
    const MemberId id = seating.estate.members.at(spot.node);
    const std::optional<NodeId> host = cells.member(id).host;
    if (!host) unbound.push_back(id);
    if (host && !demand.spread) rack = cluster.books.node(*host).rack;
  }
  std::vector<Seated> all;
  for (int job = 0; job < std::ssize(spots); ++job) {
    std::optional<Seated> seated = seating.seat_job(spots, job, rack);
    if (!seated) {
      for (const MemberId id : unbound) {
        if (cells.member(id).host) cells.unbind(cluster, id);
      }
      cells.troubled.insert(seating.estate.members.at(spots[job].node));
      return tl::unexpected(spots[job].node);
    }
    if (rack.empty() && !demand.spread) rack = cluster.books.node(seated->spot.node).rack;
    std::vector<RunId>& victims = seated->spot.displaced;
    seating.doomed.insert(seating.doomed.end(), victims.begin(), victims.end());
    victims.insert(victims.end(), spots[job].displaced.begin(), spots[job].displaced.end());
    all.push_back(std::move(*seated));
  }
  return all;
}

}  // namespace inspan::scheduler
