#include "core/scheduler/placement/access.h"

#include <algorithm>

namespace inspan::scheduler {

bool Access::allows(const Books& books, int shelf) const {
  const Shelf& own = books.shelves()[shelf];
  return !own.nodes.empty() && (kinds & kind_bit(shelf)) != 0 && (!without_gpus || own.kind->models.empty()) &&
         (!site || site == own.kind->site);
}

bool Access::narrows(const Node& node) const {
  return cap || (fence && fence->applies_to(node)) ||
         std::ranges::any_of(holds, [&](const Hold* hold) { return hold->places.contains(node.id); });
}

Room Access::narrowed(const Node& node, Room free, const Room& firm) const {
  if (fence && fence->applies_to(node)) free.keep_within(fence->room_in(node, firm));
  for (const Hold* hold : holds) {
    if (hold->places.contains(node.id)) free.keep_within(hold->beside(node));
  }
  if (cap) {
    free.cpus = std::min(free.cpus, cap->cpus);
    free.memory = std::min(free.memory, cap->memory);
  }
  return free;
}

void Access::respect(const Hold& hold, const Books& books) {
  holds.push_back(&hold);
  // Reserved nodes must not count towards guarantees. Otherwise the run could take the last free node but the reserved
  // ones, and leave those to be owed to a guarantee.
  for (const auto& [node, use] : hold.places) {
    if (fence) fence->withhold(books.node(node));
  }
}

}  // namespace inspan::scheduler
