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

bool has_such_gpus(const Kind& kind, const Guarantee& shape) {
  const GpuMask suited = suited_gpus({}, {.resources = {.gpu = shape.gpu}}, kind).value_or(0);
  return !kind.ladder.blocks.empty() && (kind.ladder.blocks.front().gpus & ~suited) == 0;
}

bool splits_blocks(const Kind& kind, const Guarantee& shape) {
  const Hardware& has = kind.hardware();
  return has.blocks && *has.blocks * size_of(shape) % std::ssize(has.gpus) != 0;
}

bool has_such_cells(const Kind& kind, const Guarantee& shape) {
  const Ladder& ladder = kind.ladder;
  const std::optional<int> level = ladder.level_of(size_of(shape));
  if (!has_such_gpus(kind, shape) || !level || (shape.nodes > 1 && level != ladder.top())) return false;
  if (splits_blocks(kind, shape)) return false;
  return shape.within != Within::link || size_of(shape) == 1 ||
         ladder.link(0, size_of(shape) - 1) <= LinkKind::pcie_switch;
}

// Counts the cells given so far against the nodes that are neither unschedulable nor rented, which it takes as empty.
class Tally {
 public:
  explicit Tally(const Books& books) : books_(books), stocks_(books.shelves().size()), debts_(stocks_.size()) {
    for (const auto& [name, id] : books.by_name()) {
      const Node& node = books.node(id);
      if (node.health == Health::gone || node.kind->is_rented() || node.kind->ladder.blocks.empty()) continue;
      Counts whole{};
      whole[node.kind->ladder.top()] = 1;
      add_offer(stocks_[node.shelf], node.kind->ladder, node.rack, whole, 1);
    }
  }

  const Kind& kind(int shelf) const { return *books_.shelves()[shelf].kind; }
  int nodes(int shelf) const {
    return kind(shelf).ladder.blocks.empty() ? 0 : stocks_[shelf].cells[kind(shelf).ladder.top()];
  }
  const Racks& racks(int shelf) const { return stocks_[shelf].racks; }

  // Returns the node classes that have such cells, best first: where anybody's jobs can run, where the cell is a whole
  // node, and with the smallest GPUs.
  std::vector<int> shelves_for(const Guarantee& shape) const {
    std::vector<int> shelves;
    for (int shelf = 0; shelf < std::ssize(stocks_); ++shelf) {
      if (nodes(shelf) > 0 && has_such_cells(kind(shelf), shape)) shelves.push_back(shelf);
    }
    std::ranges::sort(shelves, {}, [&](int shelf) {
      const Kind& own = kind(shelf);
      const Hardware& has = own.hardware();
      return std::tuple(!takes_ordinary_users(has), !has.container_engine, own.ladder.sizes.back() != size_of(shape),
                        has.gpus[own.ladder.order.front()].memory, std::string_view(own.key));
    });
    return shelves;
  }

  bool add(const CellRecord& cell, bool regardless) {
    const std::optional<int> shelf = books_.find_shelf(cell.kind);
    if (!shelf) return false;
    const Ladder& ladder = kind(*shelf).ladder;
    const int level = *ladder.level_of(size_of(cell.shape));
    add_debt(debts_[*shelf], cell.shape, level, cell.shape.nodes, "", 1);
    if (regardless || covers(ladder, stocks_[*shelf], debts_[*shelf])) return true;
    add_debt(debts_[*shelf], cell.shape, level, cell.shape.nodes, "", -1);
    return false;
  }

  // Adds the cell on the kind that it has, or else on the best kind that has room.
  bool add_anywhere(CellRecord& cell) {
    if (add(cell, false)) return true;
    for (const int shelf : shelves_for(cell.shape)) {
      if (!add({cell.id, cell.shape, kind(shelf).key}, false)) continue;
      cell.kind = kind(shelf).key;
      return true;
    }
    return false;
  }

 private:
  const Books& books_;
  std::vector<Stock> stocks_;
  std::vector<Debt> debts_;
};

// Gives a kind to each cell that has none and, with `moves_idle`, to each idle one. Cells with the fewest kinds to
// choose from go first, and then the largest. Returns the cells that found no room.
std::vector<const Allotted*> give_kinds(const Books& books, Allotment& cells, bool moves_idle) {
  Tally tally(books);
  std::vector<std::pair<std::tuple<std::size_t, int, std::int64_t>, Allotted*>> open;
  for (Allotted& cell : cells) {
    const Guarantee& shape = cell.record.shape;
    if (cell.record.kind.empty() || (moves_idle && !cell.in_use)) {
      open.push_back({{tally.shelves_for(shape).size(), -shape.gpus(), cell.record.id}, &cell});
    } else {
      tally.add(cell.record, true);
    }
  }
  std::ranges::sort(open, {}, [](const auto& each) { return each.first; });
  std::vector<const Allotted*> short_of;
  for (const auto& [order, cell] : open) {
    const bool hopeless = !short_of.empty() && short_of.back()->record.shape == cell->record.shape;
    if (hopeless || !tally.add_anywhere(cell->record)) short_of.push_back(cell);
  }
  return short_of;
}

std::string guaranteed_on(const std::set<std::string>& kinds, const Allotment& cells, const std::string& project) {
  std::map<std::string, int> gpus;
  for (const Allotted& cell : cells) {
    if (kinds.contains(cell.record.kind)) gpus[cell.project] += cell.record.shape.gpus();
  }
  std::vector<std::string> parts;
  parts.reserve(gpus.size());
  for (const auto& [name, count] : gpus)
    parts.push_back(
        fmt::format("{} {}to {}", count, parts.empty() ? "go " : "", name == project ? "its other cells" : name));
  return parts.empty() ? "" : ", of which " + listed(parts);
}

std::string why_short(const Books& books, const Allotment& cells, const Guarantee& shape, const std::string& project) {
  const Tally tally(books);
  const std::vector<int> shelves = tally.shelves_for(shape);
  std::set<int> sizes;
  std::set<int> whole_sizes;
  std::set<int> block_sizes;  // The sizes of the fleets' `blocks` that the cell would split.
  for (int shelf = 0; shelf < std::ssize(books.shelves()); ++shelf) {
    if (tally.nodes(shelf) == 0 || !has_such_gpus(tally.kind(shelf), shape)) continue;
    sizes.insert(tally.kind(shelf).ladder.sizes.begin(), tally.kind(shelf).ladder.sizes.end());
    whole_sizes.insert(tally.kind(shelf).ladder.sizes.back());
    const Hardware& has = tally.kind(shelf).hardware();
    if (splits_blocks(tally.kind(shelf), shape)) block_sizes.insert(static_cast<int>(has.gpus.size()) / *has.blocks);
  }
  const auto either = [](const std::set<int>& numbers) {
    std::vector<std::string> words;
    words.reserve(numbers.size());
    for (const int number : numbers) words.push_back(std::to_string(number));
    return listed(words, "or");
  };
  if (sizes.empty()) return "no node that is in service has such GPUs; the cluster has " + gpus_in(books);
  if (!sizes.contains(size_of(shape)))
    return fmt::format("cells on the nodes with such GPUs have {} of them", either(sizes));
  if (shelves.empty() && shape.nodes > 1)
    return fmt::format("a cell on several nodes takes them whole, and they have {} GPUs", either(whole_sizes));
  if (shelves.empty() && !block_sizes.empty())
    return fmt::format("a cell is made of whole `blocks`, and a block there has {} GPUs", either(block_sizes));
  if (shelves.empty()) return "no node has so many of them linked to each other";

  std::set<std::string> kinds;
  int nodes = 0;
  int gpus = 0;
  int largest_rack = 0;
  for (const int shelf : shelves) {
    kinds.insert(tally.kind(shelf).key);
    nodes += tally.nodes(shelf);
    gpus += tally.nodes(shelf) * tally.kind(shelf).ladder.sizes.back();
    for (const auto& [rack, count] : tally.racks(shelf)) largest_rack = std::max(largest_rack, count);
  }
  if (is_rack_cell(shape) && largest_rack == 0) return "no such node has a `rack` label";
  if (is_rack_cell(shape) && largest_rack < shape.nodes)
    return fmt::format("no rack has more than {} alike", counted(largest_rack, "such node"));
  return fmt::format("{} can hold such cells, with {}{}", counted(nodes, "node"), counted(gpus, "GPU"),
                     guaranteed_on(kinds, cells, project));
}

// Keeps the cells that are still wanted, those in use before others, and adds the rest with no kind.
void replace_cells(Allotment& cells, const ProjectTerms& terms, std::int64_t& next_id) {
  Allotment old;
  std::ranges::copy_if(cells, std::back_inserter(old),
                       [&](const Allotted& cell) { return cell.project == terms.name; });
  std::erase_if(cells, [&](const Allotted& cell) { return cell.project == terms.name; });
  std::ranges::stable_sort(old, {}, [](const Allotted& cell) { return !cell.in_use; });
  for (Guarantee shape : terms.guarantees) {
    int wanted = std::exchange(shape.count, 1);
    std::erase_if(old, [&](const Allotted& cell) {
      if (wanted == 0 || cell.record.shape != shape) return false;
      --wanted;
      cells.push_back(cell);
      return true;
    });
    while (wanted-- > 0) cells.push_back({terms.name, {next_id++, shape}});
  }
  std::ranges::sort(cells, {}, [](const Allotted& cell) { return cell.record.id; });
}

}  // namespace

void add_debt(Debt& debt, const Guarantee& shape, int level, int nodes, const std::string& rack, int sign) {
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

Result<Allotment> allot(const Books& books, Allotment cells, std::span<const ProjectTerms> projects) {
  std::int64_t next_id = cells.empty() ? 1 : cells.back().record.id + 1;
  for (const ProjectTerms& terms : projects) replace_cells(cells, terms, next_id);
  // Other projects' cells change their kind only if there is no other way.
  Allotment moved = cells;
  const std::vector<const Allotted*> short_of = give_kinds(books, cells, false);
  if (short_of.empty()) return cells;
  if (give_kinds(books, moved, true).empty()) return moved;

  std::vector<std::string> problems;
  for (auto cell = short_of.begin(); cell != short_of.end();) {
    const Guarantee& shape = (*cell)->record.shape;
    const std::string& project = (*cell)->project;
    const auto next = std::find_if(cell, short_of.end(), [&](const Allotted* other) {
      return other->record.shape != shape || other->project != project;
    });
    problems.push_back(fmt::format("{} is short of {} of {}: {}", project, counted(next - cell, "cell"), to_text(shape),
                                   why_short(books, cells, shape, project)));
    cell = next;
  }
  return fail(ErrorKind::unfit, "the hardware cannot honour the guarantees: {}", joined(problems, "; "));
}

Allotment reallot(const Books& books, Allotment cells) {
  Tally tally(books);
  std::vector<Allotted*> homeless;
  for (const Allotted& cell : cells) {
    if (cell.in_use) tally.add(cell.record, true);
  }
  for (Allotted& cell : cells) {
    if (!cell.in_use && !tally.add(cell.record, false)) homeless.push_back(&cell);
  }
  for (Allotted* cell : homeless) tally.add_anywhere(cell->record);
  return cells;
}

}  // namespace inspan::scheduler
