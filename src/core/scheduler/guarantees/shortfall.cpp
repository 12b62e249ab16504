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
std::int64_t in_the_way(const Node& host, int block, bool is_bound) {
  Room room = host.firm;
  const Use cell = host.kind->cell_at(block);
  if (is_bound) room += cell;
  if (room.holds(cell)) return 0;
  std::int64_t weight = 1 + kSetAside * std::popcount(host.withheld_use().gpus() & cell.gpus());
  for (const Tenant& tenant : host.tenants) {
    if (tenant.is_firm() && (tenant.use.devices.empty() || (tenant.use.gpus() & cell.gpus()) != 0))
      weight += tenant.charge;
  }
  return weight;
}

struct Reckoning {
  Cells& cells;
  Pool& cluster;
  int index;
  const Shelf& shelf = cluster.books.shelves()[index];
  const Ladder& ladder = shelf.kind->ladder;
  // The levels, in any rack or in one, that have no block left to bind.
  std::set<std::pair<int, std::string>> exhausted;

  bool is_covered() const { return covers(ladder, shelf.stock, shelf.debt); }

  template <class Visit>
  void each_member(Visit visit) {
    for (const std::int64_t id : cells.by_shelf[index]) {
      for (int member = 0; member < std::ssize(cells.all.at(id).members); ++member) visit(MemberId{id, member});
    }
  }

  struct Place {
    std::int64_t in_the_way = 0;
    NodeId host = 0;
    int block = 0;

    friend auto operator<=>(const Place&, const Place&) = default;
  };

  std::vector<Place> unbound_places(int level) const {
    std::vector<Place> places;
    for (const NodeId id : shelf.nodes) {
      const Node& host = cluster.books.node(id);
      GpuMask bound = 0;
      for (const int block : host.bound) bound |= ladder.blocks[block].gpus;
      for (int block = 0; host.open() && block < std::ssize(ladder.blocks); ++block) {
        if (ladder.blocks[block].level == level && (ladder.blocks[block].gpus & bound) == 0) {
          places.push_back({in_the_way(host, block, false), id, block});
        }
      }
    }
    std::ranges::sort(places);
    return places;
  }

  // Binds the member to the least obstructed block that it may have.
  bool claim(MemberId id, const std::string& rack) {
    const int level = cells.all.at(id.cell).level;
    if (exhausted.contains({level, rack})) return false;
    for (const Place& place : unbound_places(level)) {
      const Node& host = cluster.books.node(place.host);
      if ((!rack.empty() && host.rack != rack) || !cells.may_bind(cluster, id, host, place.block)) continue;
      cells.bind(cluster, id, place.host, place.block);
      return true;
    }
    exhausted.emplace(level, rack);
    return false;
  }

  // Binds all of a rack cell in the least obstructed rack, or else leaves the cell as it is.
  void claim_rack(std::int64_t id) {
    Cell& cell = cells.all.at(id);
    const int nodes = cell.record.shape.nodes;
    std::map<std::string, std::pair<std::int64_t, int>> racks;
    for (const Place& place : unbound_places(cell.level)) {
      auto& [weight, count] = racks[cluster.books.node(place.host).rack];
      if (count++ < nodes) weight += place.in_the_way;
    }
    std::multimap<std::int64_t, std::string> ranked;
    for (const auto& [rack, own] : racks) {
      if (!rack.empty() && own.second >= nodes) ranked.emplace(own.first, rack);
    }
    const int owed_before = cell.owed();
    for (const auto& [weight, rack] : ranked) {
      for (int member = 0; member < nodes; ++member) cells.set_owed(cluster, {id, member}, false);
      int claimed = 0;
      while (claimed < nodes && claim({id, claimed}, rack)) ++claimed;
      if (claimed == nodes) return;
      while (claimed-- > 0) cells.unbind(cluster, {id, claimed});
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
      if (cells.member(other).owed && level > 0 && level < ladder.top()) by_level[level] = other;
    });
    for (const auto& [level, other] : by_level) {
      for (const Place& place : unbound_places(level)) {
        if (place.in_the_way > 0) break;
        const Node& host = cluster.books.node(place.host);
        if (host.offer == ladder.count_free(host.firm.whole_gpus(host.kind->hardware()), kMostGpusOnNode)) continue;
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
    return host.health == Health::gone || (host.withheld_use().gpus() & ladder.blocks[block].gpus) != 0;
  }

  std::optional<MemberId> run() {
    const bool uneven =
        std::ranges::any_of(ladder.sizes, [](int size) { return !std::has_single_bit(static_cast<unsigned>(size)); });
    std::set<int> short_levels;
    each_member([&](MemberId id) {
      if (cells.member(id).host && cells.own_node(id).tenants.empty()) cells.unbind(cluster, id);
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
      const Member& member = cells.member(id);
      if (member.host || member.owed) return;
      if (is_rack_cell(cell.record.shape) && !cell.is_bound()) {
        if (id.member == cell.owed()) claim_rack(id.cell);
      } else {
        claim(id, cell.rack);
      }
    });

    bool ailing = false;
    std::optional<MemberId> movable;
    each_member([&](MemberId id) {
      const Cell& cell = cells.all.at(id.cell);
      const Member& member = cells.member(id);
      const Node* host = member.host ? &cluster.books.node(*member.host) : nullptr;
      const bool usable = host != nullptr ? host->open() : member.owed;
      cells.estates.at(cell.team).pool.set_health(member.self, usable ? Health::open : Health::paused);
      ailing |= !usable ||
                (host != nullptr && (cells.own_node(id).tenants.empty() || in_the_way(*host, member.block, true) > 0));
      if (host == nullptr || !should_move(*host, member.block) || movable) return;
      Debt debt = shelf.debt;
      add_debt(debt, cell.record.shape, cell.level, 1, cell.rack, 1);
      if (covers(ladder, shelf.stock, debt)) movable = id;
    });
    if (!ailing) cells.ailing.erase(index);
    return movable;
  }
};

}  // namespace

std::optional<MemberId> reckon(Cells& cells, Pool& cluster, int shelf) {
  Reckoning reckoning{cells, cluster, shelf};
  if (!cells.ailing.contains(shelf) && (!reckoning.shelf.guaranteed || reckoning.is_covered())) return std::nullopt;
  cells.ailing.insert(shelf);
  std::map<MemberId, Member> troubled;
  for (const MemberId id : cells.troubled) troubled[id] = cells.member(id);
  const std::optional<MemberId> movable = reckoning.run();
  if (std::ranges::any_of(troubled, [&](const auto& was) { return cells.member(was.first) != was.second; }))
    cells.wake_troubled(std::nullopt);
  return movable;
}

Shortfall shortfall_of(const Cells& cells, const Pool& cluster, int team) {
  Shortfall shortfall;
  std::map<std::string, int> causes;
  for (const auto& [id, cell] : cells.all) {
    if (cell.team != team) continue;
    const int size = *cell.record.shape.gpu.count.min;
    const std::string lacking = fmt::format("no node in service is left for {}", to_text(cell.record.shape));
    if (cell.shelf < 0) causes[lacking] += cell.record.shape.gpus();
    for (const Member& member : cell.members) {
      const Node* host = member.host ? &cluster.books.node(*member.host) : nullptr;
      if (host == nullptr && !member.owed) {
        causes[lacking] += size;
      } else if (host != nullptr && !host->open()) {
        causes[fmt::format("a cell is on {}, which takes no work", host->name)] += size;
      } else if (host != nullptr && in_the_way(*host, member.block, true) >= kSetAside) {
        for (const Withheld& each : host->withheld) {
          if (!each.slight && (host->kind->ladder.blocks[member.block].gpus & bit(each.position)) != 0)
            ++causes[each.cause];
        }
      } else if (host != nullptr && in_the_way(*host, member.block, true) > 0) {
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
