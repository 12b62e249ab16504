#include "core/scheduler/guarantees/cells.h"

#include <algorithm>

#include <fmt/core.h>

namespace inspan::scheduler {
namespace {

template <class Change>
void change_debt(Pool& cluster, Cell& cell, Change change) {
  CellDebt& debt = cluster.node_index.mutable_debt(cell.node_class);
  add_debt(debt, cell.record.shape, cell.level, cell.owed(), cell.rack, -1);
  change();
  add_debt(debt, cell.record.shape, cell.level, cell.owed(), cell.rack, 1);
}

// Adds the cell to the debt of the cluster's `empty_index`, in which no cell is ever bound, or with a sign of -1 takes
// it out.
void owe_when_empty(Pool& cluster, const Cell& cell, bool guaranteed, int sign) {
  add_debt(cluster.empty_index.mutable_debt(cell.node_class), cell.record.shape, cell.level, cell.record.shape.nodes,
           "", sign);
  cluster.node_index.set_guaranteed(cell.node_class, guaranteed);
  cluster.empty_index.set_guaranteed(cell.node_class, guaranteed);
}

}  // namespace

int Cell::owed() const {
  return static_cast<int>(std::ranges::count(members, true, &CellMember::owed));
}

bool Cell::is_bound() const {
  return std::ranges::any_of(members, [](const CellMember& member) { return member.host.has_value(); });
}

const Node& Cells::virtual_node(MemberId id) const {
  return virtual_clusters.at(all.at(id.cell).project_id).pool.node_index.node(member(id).virtual_id);
}

void Cells::add(Pool& cluster, ProjectId project_id, const CellRecord& record) {
  const CellId id(record.id);
  Cell& cell = all[id] = {record, project_id, cluster.node_index.find_node_class(record.kind).value_or(NodeClassId())};
  VirtualCluster& virtual_cluster = virtual_clusters[project_id];
  if (!cell.node_class.is_set()) return;
  const NodeKind& kind = *cluster.node_index.node_classes()[cell.node_class].kind;
  cell.level = *kind.topology.level_of(*record.shape.gpu.count.min);
  const Machine machine = kind.cell_of(cell.level);
  const std::string name = fmt::format("cell {}", record.id);
  for (int member = 0; member < record.shape.nodes; ++member) {
    const NodeId virtual_id =
        virtual_cluster.pool.set_node(record.shape.nodes == 1 ? name : fmt::format("node {} of {}", member, name),
                                      machine, is_rack_cell(record.shape) ? name : "");
    cell.members.push_back({virtual_id});
    virtual_cluster.members[virtual_id] = {id, member};
  }
  by_node_class[cell.node_class].insert(id);
  owe_when_empty(cluster, cell, true, 1);
  // Marking the class as changed makes the next reconciliation find hardware for the cell.
  cluster.node_index.mutable_debt(cell.node_class);
  degraded.insert(cell.node_class);
}

void Cells::remove(Pool& cluster, CellId cell) {
  Cell& own = all.at(cell);
  VirtualCluster& virtual_cluster = virtual_clusters.at(own.project_id);
  for (int index = 0; index < std::ssize(own.members); ++index) {
    if (own.members[index].host) unbind(cluster, {cell, index});
    set_owed(cluster, {cell, index}, false);
    virtual_cluster.pool.remove_node(own.members[index].virtual_id);
    virtual_cluster.members.erase(own.members[index].virtual_id);
    blocked_members.erase({cell, index});
  }
  if (own.node_class.is_set()) {
    by_node_class[own.node_class].erase(cell);
    owe_when_empty(cluster, own, !by_node_class[own.node_class].empty(), -1);
  }
  all.erase(cell);
}

void Cells::bind(Pool& cluster, MemberId id, NodeId host, int block) {
  Cell& cell = all.at(id.cell);
  change_debt(cluster, cell, [&] {
    cell.members[id.member] = {cell.members[id.member].virtual_id, host, block, false};
    if (is_rack_cell(cell.record.shape)) cell.rack = cluster.node_index.node(host).rack;
  });
  cluster.node_index.bind(host, block);
}

void Cells::unbind(Pool& cluster, MemberId id) {
  Cell& cell = all.at(id.cell);
  CellMember& member = cell.members[id.member];
  cluster.node_index.unbind(*member.host, member.block);
  change_debt(cluster, cell, [&] {
    member = {.virtual_id = member.virtual_id, .owed = true};
    if (!cell.is_bound()) cell.rack.clear();
  });
}

void Cells::set_owed(Pool& cluster, MemberId id, bool owed) {
  Cell& cell = all.at(id.cell);
  if (cell.members[id.member].owed != owed) change_debt(cluster, cell, [&] { cell.members[id.member].owed = owed; });
}

bool Cells::may_bind(const Pool& cluster, MemberId id, const Node& host, int block) const {
  const Cell& cell = all.at(id.cell);
  const NodeClass& node_class = cluster.node_index.node_classes()[cell.node_class];
  const Guarantee& shape = cell.record.shape;
  if (is_rack_cell(shape) && (host.rack.empty() || (!cell.rack.empty() && host.rack != cell.rack))) return false;
  CellDebt debt = node_class.debt;
  add_debt(debt, shape, cell.level, cell.owed(), cell.rack, -1);
  add_debt(debt, shape, cell.level, cell.owed() - (member(id).owed ? 1 : 0), host.rack, 1);
  CellSupply supply{node_class.supply.cells, debt.has_racks() ? node_class.supply.racks : Racks()};
  const std::string& rack = debt.has_racks() ? host.rack : std::string();
  Room left = host.bindable;
  add_free_cells(supply, host.kind->topology, rack, host.free_cells, -1);
  add_free_cells(supply, host.kind->topology, rack, host.kind->cells_in(left -= host.kind->cell_at(block)), 1);
  return covers(host.kind->topology, supply, debt);
}

std::vector<MemberId> Cells::hosted_on(const Node& host) const {
  std::vector<MemberId> hosted;
  if (host.bound.empty()) return hosted;
  for (const CellId id : by_node_class.at(host.node_class)) {
    const std::vector<CellMember>& members = all.at(id).members;
    for (int index = 0; index < std::ssize(members); ++index) {
      if (members[index].host == host.id) hosted.push_back({id, index});
    }
  }
  return hosted;
}

void Cells::wake_blocked_members(std::optional<NodeId> host) {
  std::erase_if(blocked_members, [&](MemberId id) {
    if (host && member(id).host && member(id).host != host) return false;
    virtual_clusters.at(all.at(id.cell).project_id).pool.node_index.mark_freed(member(id).virtual_id);
    return true;
  });
}

}  // namespace inspan::scheduler
