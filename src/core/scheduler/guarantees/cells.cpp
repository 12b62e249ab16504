#include "core/scheduler/guarantees/cells.h"

#include <algorithm>

#include <fmt/core.h>

namespace inspan::scheduler {
namespace {

template <class Change>
void change_debt(Pool& cluster, Cell& cell, Change change) {
  Debt& debt = cluster.books.debt_of(cell.shelf);
  add_debt(debt, cell.record.shape, cell.level, cell.owed(), cell.rack, -1);
  change();
  add_debt(debt, cell.record.shape, cell.level, cell.owed(), cell.rack, 1);
}

// Adds the cell to the debt of the cluster's `empty_index`, in which no cell is ever bound, or with a sign of -1 takes
// it out.
void owe_when_empty(Pool& cluster, const Cell& cell, bool guaranteed, int sign) {
  add_debt(cluster.empty.debt_of(cell.shelf), cell.record.shape, cell.level, cell.record.shape.nodes, "", sign);
  cluster.books.set_guaranteed(cell.shelf, guaranteed);
  cluster.empty.set_guaranteed(cell.shelf, guaranteed);
}

}  // namespace

int Cell::owed() const {
  return static_cast<int>(std::ranges::count(members, true, &Member::owed));
}

bool Cell::is_bound() const {
  return std::ranges::any_of(members, [](const Member& member) { return member.host.has_value(); });
}

const Node& Cells::own_node(MemberId id) const {
  return estates.at(all.at(id.cell).team).pool.books.node(member(id).self);
}

void Cells::add(Pool& cluster, int team, const CellRecord& record) {
  Cell& cell = all[record.id] = {record, team, cluster.books.find_shelf(record.kind).value_or(-1)};
  Estate& estate = estates[team];
  if (cell.shelf < 0) return;
  const Kind& kind = *cluster.books.shelves()[cell.shelf].kind;
  cell.level = *kind.ladder.level_of(*record.shape.gpu.count.min);
  const Machine machine = kind.cell_of(cell.level);
  const std::string name = fmt::format("cell {}", record.id);
  for (int member = 0; member < record.shape.nodes; ++member) {
    const NodeId self =
        estate.pool.set_node(record.shape.nodes == 1 ? name : fmt::format("node {} of {}", member, name), machine,
                             is_rack_cell(record.shape) ? name : "");
    cell.members.push_back({self});
    estate.members[self] = {record.id, member};
  }
  by_shelf[cell.shelf].insert(record.id);
  owe_when_empty(cluster, cell, true, 1);
  // Marking the class as changed makes the next reconciliation find hardware for the cell.
  cluster.books.debt_of(cell.shelf);
  ailing.insert(cell.shelf);
}

void Cells::remove(Pool& cluster, std::int64_t cell) {
  Cell& own = all.at(cell);
  Estate& estate = estates.at(own.team);
  for (int index = 0; index < std::ssize(own.members); ++index) {
    if (own.members[index].host) unbind(cluster, {cell, index});
    set_owed(cluster, {cell, index}, false);
    estate.pool.remove_node(own.members[index].self);
    estate.members.erase(own.members[index].self);
    troubled.erase({cell, index});
  }
  if (own.shelf >= 0) {
    by_shelf[own.shelf].erase(cell);
    owe_when_empty(cluster, own, !by_shelf[own.shelf].empty(), -1);
  }
  all.erase(cell);
}

void Cells::bind(Pool& cluster, MemberId id, NodeId host, int block) {
  Cell& cell = all.at(id.cell);
  change_debt(cluster, cell, [&] {
    cell.members[id.member] = {cell.members[id.member].self, host, block, false};
    if (is_rack_cell(cell.record.shape)) cell.rack = cluster.books.node(host).rack;
  });
  cluster.books.bind(host, block);
}

void Cells::unbind(Pool& cluster, MemberId id) {
  Cell& cell = all.at(id.cell);
  Member& member = cell.members[id.member];
  cluster.books.unbind(*member.host, member.block);
  change_debt(cluster, cell, [&] {
    member = {.self = member.self, .owed = true};
    if (!cell.is_bound()) cell.rack.clear();
  });
}

void Cells::set_owed(Pool& cluster, MemberId id, bool owed) {
  Cell& cell = all.at(id.cell);
  if (cell.members[id.member].owed != owed) change_debt(cluster, cell, [&] { cell.members[id.member].owed = owed; });
}

bool Cells::may_bind(const Pool& cluster, MemberId id, const Node& host, int block) const {
  const Cell& cell = all.at(id.cell);
  const Shelf& shelf = cluster.books.shelves()[cell.shelf];
  const Guarantee& shape = cell.record.shape;
  if (is_rack_cell(shape) && (host.rack.empty() || (!cell.rack.empty() && host.rack != cell.rack))) return false;
  Debt debt = shelf.debt;
  add_debt(debt, shape, cell.level, cell.owed(), cell.rack, -1);
  add_debt(debt, shape, cell.level, cell.owed() - (member(id).owed ? 1 : 0), host.rack, 1);
  Stock stock{shelf.stock.cells, debt.has_racks() ? shelf.stock.racks : Racks()};
  const std::string& rack = debt.has_racks() ? host.rack : std::string();
  Room left = host.firm;
  add_offer(stock, host.kind->ladder, rack, host.offer, -1);
  add_offer(stock, host.kind->ladder, rack, host.kind->cells_in(left -= host.kind->cell_at(block)), 1);
  return covers(host.kind->ladder, stock, debt);
}

std::vector<MemberId> Cells::hosted_on(const Node& host) const {
  std::vector<MemberId> hosted;
  if (host.bound.empty()) return hosted;
  for (const std::int64_t id : by_shelf.at(host.shelf)) {
    const std::vector<Member>& members = all.at(id).members;
    for (int index = 0; index < std::ssize(members); ++index) {
      if (members[index].host == host.id) hosted.push_back({id, index});
    }
  }
  return hosted;
}

void Cells::wake_troubled(std::optional<NodeId> host) {
  std::erase_if(troubled, [&](MemberId id) {
    if (host && member(id).host && member(id).host != host) return false;
    estates.at(all.at(id.cell).team).pool.books.mark_freed(member(id).self);
    return true;
  });
}

}  // namespace inspan::scheduler
