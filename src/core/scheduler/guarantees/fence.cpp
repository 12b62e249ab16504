#include "core/scheduler/guarantees/fence.h"

#include <tuple>

namespace inspan::scheduler {
namespace {

// Takes one cell out of the room. It prefers GPUs that preemptible work has, so that what is really free stays usable,
// and then the place that splits the least.
bool hold_back(const Node& node, int level, Room& room) {
  const Ladder& ladder = node.kind->ladder;
  std::tuple<int, int, int> best{INT32_MAX, 0, 0};
  ladder.each_free(room.whole_gpus(node.kind->hardware()), [&](int outer) {
    for (int at = outer; at < ladder.blocks[outer].end; ++at) {
      const Block& block = ladder.blocks[at];
      if (block.level == level)
        best = std::min(best, {std::popcount(block.gpus & node.whole), ladder.blocks[outer].level, -at});
    }
  });
  if (std::get<0>(best) == INT32_MAX) return false;
  const Use cell = node.kind->cell_at(-std::get<2>(best));
  if (!room.holds(cell)) return false;
  room -= cell;
  return true;
}

}  // namespace

const Counts& Fence::offer_of(const Node& node) const {
  const auto changed = offers_.find(node.id);
  return changed == offers_.end() ? node.offer : changed->second;
}

bool Fence::racks_need(const Node& node) const {
  const Shelf& shelf = books_->shelves()[node.shelf];
  if (!shelf.debt.has_racks() || node.rack.empty()) return false;
  const bool counted = offer_of(node)[node.kind->ladder.top()] > 0;
  const auto [known, is_new] = racks_need_.try_emplace({node.shelf, node.rack, counted});
  if (is_new) {
    Racks others = (stocks_.contains(node.shelf) ? stocks_.at(node.shelf) : shelf.stock).racks;
    if (counted) --others[node.rack];
    known->second = !racks_suffice(std::move(others), shelf.debt);
  }
  return known->second;
}

Room Fence::room_in(const Node& node, Room firm) const {
  const Shelf& shelf = books_->shelves()[node.shelf];
  const Ladder& ladder = node.kind->ladder;
  const auto changed = stocks_.find(node.shelf);
  Counts others = (changed == stocks_.end() ? shelf.stock : changed->second).cells;
  const Counts& own = offer_of(node);
  for (int level = 0; level <= ladder.top(); ++level) others[level] -= own[level];
  Counts needed = balance_of(ladder, others, shelf.debt.cells).missing;
  if (racks_need(node)) needed[ladder.top()] = 1;
  for (int level = ladder.top(); level >= 0; --level) {
    while (needed[level]-- > 0 && hold_back(node, level, firm)) {
    }
  }
  return firm;
}

void Fence::take(const Node& node, const Use& use) {
  if (!applies_to(node)) return;
  Room left = node.firm;
  replace_offer(node, node.kind->cells_in(left -= use));
}

void Fence::replace_offer(const Node& node, const Counts& offer) {
  if (!applies_to(node) || offer_of(node) == Counts{}) return;
  Stock& stock = stocks_.try_emplace(node.shelf, books_->shelves()[node.shelf].stock).first->second;
  add_offer(stock, node.kind->ladder, node.rack, offer_of(node), -1);
  add_offer(stock, node.kind->ladder, node.rack, offer, 1);
  offers_[node.id] = offer;
  racks_need_.clear();
}

}  // namespace inspan::scheduler
