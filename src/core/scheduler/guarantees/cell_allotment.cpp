#include "core/scheduler/guarantees/cell_allotment.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text/text.h"
#include "core/model/isolation.h"
#include "core/scheduler/explain/explain.h"
#include "core/scheduler/placement/fit.h"

namespace inspan::scheduler {
namespace {

int size_of(const Guarantee& shape) {
  return *shape.gpu.count.min;
}

bool has_such_gpus(const NodeKind& kind, const Guarantee& shape) {
  const GpuMask suited = suited_gpus({}, {.resources = {.gpu = shape.gpu}}, kind).value_or(0);
  return !kind.topology.blocks.empty() && (kind.topology.blocks.front().gpus & ~suited) == 0;
}

bool splits_blocks(const NodeKind& kind, const Guarantee& shape) {
  const Hardware& has = kind.hardware();
  return has.blocks && *has.blocks * size_of(shape) % std::ssize(has.gpus) != 0;
}

bool has_such_cells(const NodeKind& kind, const Guarantee& shape) {
  const GpuTopology& topology = kind.topology;
  const std::optional<int> level = topology.level_of(size_of(shape));
  if (!has_such_gpus(kind, shape) || !level || (shape.nodes > 1 && level != topology.top())) return false;
  if (splits_blocks(kind, shape)) return false;
  return shape.within != Locality::link || size_of(shape) == 1 ||
         topology.link(0, size_of(shape) - 1) <= LinkKind::pcie_switch;
}

// Counts the cells given so far against the nodes that are neither unschedulable nor rented, which it takes as empty.
class CellAllotter {
 public:
  explicit CellAllotter(const NodeIndex& node_index)
      : node_index_(node_index), supplies_(node_index.node_classes().size()), debts_(supplies_.size()) {
    for (const auto& [name, id] : node_index.by_name()) {
      const Node& node = node_index.node(id);
      if (node.health == Health::unschedulable || node.kind->is_rented() || node.kind->topology.blocks.empty())
        continue;
      CellCounts whole{};
      whole[node.kind->topology.top()] = 1;
      add_free_cells(supplies_[node.node_class], node.kind->topology, node.rack, whole, 1);
    }
  }

  const NodeKind& kind(NodeClassId node_class) const { return *node_index_.node_classes()[node_class].kind; }
  int nodes(NodeClassId node_class) const {
    return kind(node_class).topology.blocks.empty() ? 0 : supplies_[node_class].cells[kind(node_class).topology.top()];
  }
  const Racks& racks(NodeClassId node_class) const { return supplies_[node_class].racks; }

  // Returns the node classes that have such cells, best first: where anybody's jobs can run, where the cell is a whole
  // node, and with the smallest GPUs.
  std::vector<NodeClassId> node_classes_for(const Guarantee& shape) const {
    std::vector<NodeClassId> node_classes;
    for (const NodeClassId node_class : supplies_.ids()) {
      if (nodes(node_class) > 0 && has_such_cells(kind(node_class), shape)) node_classes.push_back(node_class);
    }
    std::ranges::sort(node_classes, {}, [&](NodeClassId node_class) {
      const NodeKind& own = kind(node_class);
      const Hardware& has = own.hardware();
      return std::tuple(!takes_ordinary_users(has), !has.container_engine, own.topology.sizes.back() != size_of(shape),
                        has.gpus[own.topology.order.front()].memory, std::string_view(own.key));
    });
    return node_classes;
  }

  bool add(const CellRecord& cell, bool regardless) {
    const std::optional<NodeClassId> node_class = node_index_.find_node_class(cell.kind);
    if (!node_class) return false;
    const GpuTopology& topology = kind(*node_class).topology;
    const int level = *topology.level_of(size_of(cell.shape));
    add_debt(debts_[*node_class], cell.shape, level, cell.shape.nodes, "", 1);
    if (regardless || covers(topology, supplies_[*node_class], debts_[*node_class])) return true;
    add_debt(debts_[*node_class], cell.shape, level, cell.shape.nodes, "", -1);
    return false;
  }

  // Adds the cell on the kind that it has, or else on the best kind that has room.
  bool add_anywhere(CellRecord& cell) {
    if (add(cell, false)) return true;
    for (const NodeClassId node_class : node_classes_for(cell.shape)) {
      if (!add({cell.id, cell.shape, kind(node_class).key}, false)) continue;
      cell.kind = kind(node_class).key;
      return true;
    }
    return false;
  }

 private:
  const NodeIndex& node_index_;
  IdVector<NodeClassId, CellSupply> supplies_;
  IdVector<NodeClassId, CellDebt> debts_;
};

// Gives a kind to each cell that has none and, with `moves_idle`, to each idle one. Cells with the fewest kinds to
// choose from go first, and then the largest. Returns the cells that found no room.
std::vector<const AllottedCell*> assign_kinds(const NodeIndex& node_index, Allotment& cells, bool moves_idle) {
  CellAllotter allotter(node_index);
  std::vector<std::pair<std::tuple<std::size_t, int, std::int64_t>, AllottedCell*>> undecided;
  for (AllottedCell& cell : cells) {
    const Guarantee& shape = cell.record.shape;
    if (cell.record.kind.empty() || (moves_idle && !cell.in_use)) {
      undecided.push_back({{allotter.node_classes_for(shape).size(), -shape.gpus(), cell.record.id}, &cell});
    } else {
      allotter.add(cell.record, true);
    }
  }
  std::ranges::sort(undecided, {}, [](const auto& each) { return each.first; });
  std::vector<const AllottedCell*> short_of;
  for (const auto& [order, cell] : undecided) {
    const bool infeasible = !short_of.empty() && short_of.back()->record.shape == cell->record.shape;
    if (infeasible || !allotter.add_anywhere(cell->record)) short_of.push_back(cell);
  }
  return short_of;
}

std::string guaranteed_on(const std::set<std::string>& kinds, const Allotment& cells, const std::string& project) {
  std::map<std::string, int> gpus;
  for (const AllottedCell& cell : cells) {
    if (kinds.contains(cell.record.kind)) gpus[cell.project] += cell.record.shape.gpus();
  }
  std::vector<std::string> parts;
  parts.reserve(gpus.size());
  for (const auto& [name, count] : gpus)
    parts.push_back(
        fmt::format("{} {}to {}", count, parts.empty() ? "go " : "", name == project ? "its other cells" : name));
  return parts.empty() ? "" : ", of which " + listed(parts);
}

std::string why_short(const NodeIndex& node_index, const Allotment& cells, const Guarantee& shape,
                      const std::string& project) {
  const CellAllotter allotter(node_index);
  const std::vector<NodeClassId> node_classes = allotter.node_classes_for(shape);
  std::set<int> sizes;
  std::set<int> whole_sizes;
  std::set<int> block_sizes;  // The sizes of the fleets' `blocks` that the cell would split.
  for (const NodeClassId node_class : node_index.node_classes().ids()) {
    if (allotter.nodes(node_class) == 0 || !has_such_gpus(allotter.kind(node_class), shape)) continue;
    sizes.insert(allotter.kind(node_class).topology.sizes.begin(), allotter.kind(node_class).topology.sizes.end());
    whole_sizes.insert(allotter.kind(node_class).topology.sizes.back());
    const Hardware& has = allotter.kind(node_class).hardware();
    if (splits_blocks(allotter.kind(node_class), shape))
      block_sizes.insert(static_cast<int>(has.gpus.size()) / *has.blocks);
  }
  const auto either = [](const std::set<int>& numbers) {
    std::vector<std::string> words;
    words.reserve(numbers.size());
    for (const int number : numbers) words.push_back(std::to_string(number));
    return listed(words, "or");
  };
  if (sizes.empty()) return "no node that is in service has such GPUs; the cluster has " + gpus_in(node_index);
  if (!sizes.contains(size_of(shape)))
    return fmt::format("cells on the nodes with such GPUs have {} of them", either(sizes));
  if (node_classes.empty() && shape.nodes > 1)
    return fmt::format("a cell on several nodes takes them whole, and they have {} GPUs", either(whole_sizes));
  if (node_classes.empty() && !block_sizes.empty())
    return fmt::format("a cell is made of whole `blocks`, and a block there has {} GPUs", either(block_sizes));
  if (node_classes.empty()) return "no node has so many of them linked to each other";

  std::set<std::string> kinds;
  int nodes = 0;
  int gpus = 0;
  int largest_rack = 0;
  for (const NodeClassId node_class : node_classes) {
    kinds.insert(allotter.kind(node_class).key);
    nodes += allotter.nodes(node_class);
    gpus += allotter.nodes(node_class) * allotter.kind(node_class).topology.sizes.back();
    for (const auto& [rack, count] : allotter.racks(node_class)) largest_rack = std::max(largest_rack, count);
  }
  if (is_rack_cell(shape) && largest_rack == 0) return "no such node has a `rack` label";
  if (is_rack_cell(shape) && largest_rack < shape.nodes)
    return fmt::format("no rack has more than {} alike", counted(largest_rack, "such node"));
  return fmt::format("{} can hold such cells, with {}{}", counted(nodes, "node"), counted(gpus, "GPU"),
                     guaranteed_on(kinds, cells, project));
}

// Keeps the cells that are still wanted, those in use before others, and adds the rest with no kind.
void replace_cells(Allotment& cells, const ProjectPolicy& policy, std::int64_t& next_id) {
  Allotment old;
  std::ranges::copy_if(cells, std::back_inserter(old),
                       [&](const AllottedCell& cell) { return cell.project == policy.name; });
  std::erase_if(cells, [&](const AllottedCell& cell) { return cell.project == policy.name; });
  std::ranges::stable_sort(old, {}, [](const AllottedCell& cell) { return !cell.in_use; });
  for (Guarantee shape : policy.guarantees) {
    int wanted = std::exchange(shape.count, 1);
    std::erase_if(old, [&](const AllottedCell& cell) {
      if (wanted == 0 || cell.record.shape != shape) return false;
      --wanted;
      cells.push_back(cell);
      return true;
    });
    while (wanted-- > 0) cells.push_back({policy.name, {next_id++, shape}});
  }
  std::ranges::sort(cells, {}, [](const AllottedCell& cell) { return cell.record.id; });
}

}  // namespace

void add_debt(CellDebt& debt, const Guarantee& shape, int level, int nodes, const std::string& rack, int sign) {
  debt.cells[level] += sign * nodes;
  if (!is_rack_cell(shape) || nodes == 0) return;
  if (!rack.empty()) {
    debt.pinned[rack] += sign * nodes;
    if (debt.pinned[rack] == 0) debt.pinned.erase(rack);
  } else if (sign > 0) {
    debt.floating.push_back(nodes);
  } else {
    debt.floating.erase(std::ranges::find(debt.floating, nodes));
  }
}

Result<Allotment> allot(const NodeIndex& node_index, Allotment cells, std::span<const ProjectPolicy> projects) {
  std::int64_t next_id = cells.empty() ? 1 : cells.back().record.id + 1;
  for (const ProjectPolicy& policy : projects) replace_cells(cells, policy, next_id);
  // Other projects' cells change their kind only if there is no other way.
  Allotment moved = cells;
  const std::vector<const AllottedCell*> short_of = assign_kinds(node_index, cells, false);
  if (short_of.empty()) return cells;
  if (assign_kinds(node_index, moved, true).empty()) return moved;

  std::vector<std::string> problems;
  for (auto cell = short_of.begin(); cell != short_of.end();) {
    const Guarantee& shape = (*cell)->record.shape;
    const std::string& project = (*cell)->project;
    const auto next = std::find_if(cell, short_of.end(), [&](const AllottedCell* other) {
      return other->record.shape != shape || other->project != project;
    });
    problems.push_back(fmt::format("{} is short of {} of {}: {}", project, counted(next - cell, "cell"), to_text(shape),
                                   why_short(node_index, cells, shape, project)));
    cell = next;
  }
  return fail(ErrorKind::unfit, "the hardware cannot honour the guarantees: {}", joined(problems, "; "));
}

Allotment reallot(const NodeIndex& node_index, Allotment cells) {
  CellAllotter allotter(node_index);
  std::vector<AllottedCell*> displaced;
  for (const AllottedCell& cell : cells) {
    if (cell.in_use) allotter.add(cell.record, true);
  }
  for (AllottedCell& cell : cells) {
    if (!cell.in_use && !allotter.add(cell.record, false)) displaced.push_back(&cell);
  }
  for (AllottedCell* cell : displaced) allotter.add_anywhere(cell->record);
  return cells;
}

}  // namespace inspan::scheduler
