#include "core/scheduler/guarantees/shortfall.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan::scheduler {
namespace {

constexpr std::int64_t kSetAside = 1'000'000;  // A withheld GPU weighs more than any work, since work will end.

// Returns the weight of what obstructs the block, or 0 if nothing does. That is withheld GPUs, and non-preemptible work
// that has some of the block or leaves the node too little for it.
std::int64_t obstruction(const Node& host, int block, bool is_bound) {
  Room room = host.bindable;
  const Use cell = host.kind->cell_at(block);
  if (is_bound) room += cell;
  if (room.can_fit(cell)) return 0;
  std::int64_t weight = 1 + kSetAside * std::popcount(host.withheld_use().gpus() & cell.gpus());
  for (const Allocation& allocation : host.allocations) {
    if (allocation.is_non_preemptible() &&
        (allocation.use.devices.empty() || (allocation.use.gpus() & cell.gpus()) != 0))
      weight += allocation.charge;
  }
  return weight;
}

struct CellReconciler {
  Cells& cells;
  Pool& cluster;
  NodeClassId class_id;
  const NodeClass& node_class = cluster.node_index.node_classes()[class_id];
  const GpuTopology& topology = node_class.kind->topology;
  // The levels, in any rack or in one, that have no block left to bind.
  std::set<std::pair<int, std::string>> exhausted;

  bool is_covered() const { return covers(topology, node_class.supply, node_class.debt); }

  template <class Visit>
  void each_member(Visit visit) {
    for (const CellId id : cells.by_node_class[class_id]) {
      for (int member = 0; member < std::ssize(cells.all.at(id).members); ++member) visit(MemberId{id, member});
    }
  }

  struct Place {
    std::int64_t obstruction = 0;
    NodeId host;
    int block = 0;

    friend auto operator<=>(const Place&, const Place&) = default;
  };

  std::vector<Place> unbound_places(int level) const {
    std::vector<Place> places;
    for (const NodeId id : node_class.nodes) {
      const Node& host = cluster.node_index.node(id);
      GpuMask bound = 0;
      for (const int block : host.bound) bound |= topology.blocks[block].gpus;
      for (int block = 0; host.ready() && block < std::ssize(topology.blocks); ++block) {
        if (topology.blocks[block].level == level && (topology.blocks[block].gpus & bound) == 0) {
          places.push_back({obstruction(host, block, false), id, block});
        }
      }
    }
    std::ranges::sort(places);
    return places;
  }

  // Binds the member to the least obstructed block that it may have.
  bool bind_obstructed(MemberId id, const std::string& rack) {
    const int level = cells.all.at(id.cell).level;
    if (exhausted.contains({level, rack})) return false;
    for (const Place& place : unbound_places(level)) {
      const Node& host = cluster.node_index.node(place.host);
      if ((!rack.empty() && host.rack != rack) || !cells.may_bind(cluster, id, host, place.block)) continue;
      cells.bind(cluster, id, place.host, place.block);
      return true;
    }
    exhausted.emplace(level, rack);
    return false;
  }

  // Binds all of a rack cell in the least obstructed rack, or else leaves the cell as it is.
  void bind_obstructed_rack(CellId id) {
    Cell& cell = cells.all.at(id);
    const int nodes = cell.record.shape.nodes;
    std::map<std::string, std::pair<std::int64_t, int>> racks;
    for (const Place& place : unbound_places(cell.level)) {
      auto& [weight, count] = racks[cluster.node_index.node(place.host).rack];
      if (count++ < nodes) weight += place.obstruction;
    }
    std::multimap<std::int64_t, std::string> ranked;
    for (const auto& [rack, own] : racks) {
      if (!rack.empty() && own.second >= nodes) ranked.emplace(own.first, rack);
    }
    const int owed_before = cell.owed();
    for (const auto& [weight, rack] : ranked) {
      for (int member = 0; member < nodes; ++member) cells.set_owed(cluster, {id, member}, false);
      int bound_count = 0;
      while (bound_count < nodes && bind_obstructed({id, bound_count}, rack)) ++bound_count;
      if (bound_count == nodes) return;
      while (bound_count-- > 0) cells.unbind(cluster, {id, bound_count});
      for (int member = 0; member < nodes; ++member) cells.set_owed(cluster, {id, member}, member < owed_before);
    }
  }

  // Tries to cover the debt by binding an owed member early. A node that lacks the cores or memory for all its free
  // GPUs supplies the largest cells that it can. Of two groups of three it may supply a three and a one, where two twos
  // are wanted. Binding one of the twos makes it supply the other.
  bool cover_by_binding() {
    std::map<int, MemberId> by_level;
    each_member([&](MemberId other) {
      const int level = cells.all.at(other.cell).level;
      if (cells.member(other).owed && level > 0 && level < topology.top()) by_level[level] = other;
    });
    for (const auto& [level, other] : by_level) {
      for (const Place& place : unbound_places(level)) {
        if (place.obstruction > 0) break;
        const Node& host = cluster.node_index.node(place.host);
        if (host.free_cells == topology.count_free(host.bindable.whole_gpus(host.kind->hardware()), kMaxGpusPerNode))
          continue;
        cells.bind(cluster, other, place.host, place.block);
        if (is_covered()) return true;
        cells.unbind(cluster, other);
      }
    }
    return false;
  }

  // Returns whether a member that is bound there should be bound elsewhere. Its jobs then carry on as opportunistic
  // work.
  bool should_move(const Node& host, int block) const {
    return host.health == Health::unschedulable || (host.withheld_use().gpus() & topology.blocks[block].gpus) != 0;
  }

  std::optional<MemberId> run() {
    const bool uneven =
        std::ranges::any_of(topology.sizes, [](int size) { return !std::has_single_bit(static_cast<unsigned>(size)); });
    std::set<int> short_levels;
    each_member([&](MemberId id) {
      if (cells.member(id).host && cells.virtual_node(id).allocations.empty()) cells.unbind(cluster, id);
      cells.set_owed(cluster, id, false);
    });
    each_member([&](MemberId id) {
      if (cells.member(id).host) return;
      cells.set_owed(cluster, id, true);
      const int level = cells.all.at(id.cell).level;
      if (is_covered() || (uneven && !short_levels.contains(level) && cover_by_binding())) return;
      cells.set_owed(cluster, id, false);
      short_levels.insert(level);
    });
    each_member([&](MemberId id) {
      const Cell& cell = cells.all.at(id.cell);
      const CellMember& member = cells.member(id);
      if (member.host || member.owed) return;
      if (is_rack_cell(cell.record.shape) && !cell.is_bound()) {
        if (id.member == cell.owed()) bind_obstructed_rack(id.cell);
      } else {
        bind_obstructed(id, cell.rack);
      }
    });

    bool degraded = false;
    std::optional<MemberId> movable;
    each_member([&](MemberId id) {
      const Cell& cell = cells.all.at(id.cell);
      const CellMember& member = cells.member(id);
      const Node* host = member.host ? &cluster.node_index.node(*member.host) : nullptr;
      const bool usable = host != nullptr ? host->ready() : member.owed;
      cells.virtual_clusters.at(cell.project_id)
          .pool.set_health(member.virtual_id, usable ? Health::ready : Health::not_ready);
      degraded |= !usable || (host != nullptr && (cells.virtual_node(id).allocations.empty() ||
                                                  obstruction(*host, member.block, true) > 0));
      if (host == nullptr || !should_move(*host, member.block) || movable) return;
      CellDebt debt = node_class.debt;
      add_debt(debt, cell.record.shape, cell.level, 1, cell.rack, 1);
      if (covers(topology, node_class.supply, debt)) movable = id;
    });
    if (!degraded) cells.degraded.erase(class_id);
    return movable;
  }
};

}  // namespace

std::optional<MemberId> reconcile_cells(Cells& cells, Pool& cluster, NodeClassId node_class) {
  CellReconciler reconciler{cells, cluster, node_class};
  if (!cells.degraded.contains(node_class) && (!reconciler.node_class.guaranteed || reconciler.is_covered()))
    return std::nullopt;
  cells.degraded.insert(node_class);
  std::map<MemberId, CellMember> blocked_members;
  for (const MemberId id : cells.blocked_members) blocked_members[id] = cells.member(id);
  const std::optional<MemberId> movable = reconciler.run();
  if (std::ranges::any_of(blocked_members, [&](const auto& was) { return cells.member(was.first) != was.second; }))
    cells.wake_blocked_members(std::nullopt);
  return movable;
}

Shortfall shortfall_of(const Cells& cells, const Pool& cluster, ProjectId project_id) {
  Shortfall shortfall;
  std::map<std::string, int> causes;
  for (const auto& [id, cell] : cells.all) {
    if (cell.project_id != project_id) continue;
    const int size = *cell.record.shape.gpu.count.min;
    const std::string lacking = fmt::format("no node in service is left for {}", to_text(cell.record.shape));
    if (!cell.node_class.is_set()) causes[lacking] += cell.record.shape.gpus();
    for (const CellMember& member : cell.members) {
      const Node* host = member.host ? &cluster.node_index.node(*member.host) : nullptr;
      if (host == nullptr && !member.owed) {
        causes[lacking] += size;
      } else if (host != nullptr && !host->ready()) {
        causes[fmt::format("a cell is on {}, which takes no work", host->name)] += size;
      } else if (host != nullptr && obstruction(*host, member.block, true) >= kSetAside) {
        for (const Withheld& each : host->withheld) {
          if (!each.slight && (host->kind->topology.blocks[member.block].gpus & bit(each.position)) != 0)
            ++causes[each.cause];
        }
      } else if (host != nullptr && obstruction(*host, member.block, true) > 0) {
        causes[fmt::format("runs that cannot be evicted have yet to end on {}", host->name)] += size;
      }
    }
  }
  for (const auto& [cause, gpus] : causes) {
    shortfall.gpus += kWholeGpu * gpus;
    shortfall.causes.push_back(fmt::format("{}: {}", counted(gpus, "GPU"), cause));
  }
  return shortfall;
}

}  // namespace inspan::scheduler
