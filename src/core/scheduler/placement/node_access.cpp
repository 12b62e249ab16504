#include "core/scheduler/placement/node_access.h"

#include <algorithm>

namespace inspan::scheduler {

bool NodeAccess::allows(const NodeIndex& node_index, NodeClassId node_class) const {
  const NodeClass& own = node_index.node_classes()[node_class];
  return !own.nodes.empty() && (kinds & kind_bit(node_class)) != 0 && (!without_gpus || own.kind->models.empty()) &&
         (!site || site == own.kind->site);
}

bool NodeAccess::restricts(const Node& node) const {
  return cap || (fence && fence->applies_to(node)) ||
         std::ranges::any_of(reservations,
                             [&](const Reservation* reservation) { return reservation->places.contains(node.id); });
}

Room NodeAccess::usable_room(const Node& node, Room free, const Room& bindable) const {
  if (fence && fence->applies_to(node)) free.keep_within(fence->allowed_room(node, bindable));
  for (const Reservation* reservation : reservations) {
    if (reservation->places.contains(node.id)) free.keep_within(reservation->room_beside(node));
  }
  if (cap) {
    free.cpus = std::min(free.cpus, cap->cpus);
    free.memory = std::min(free.memory, cap->memory);
  }
  return free;
}

void NodeAccess::respect(const Reservation& reservation, const NodeIndex& node_index) {
  reservations.push_back(&reservation);
  // Reserved nodes must not count towards guarantees. Otherwise the run could take the last free node but the reserved
  // ones, and leave those to be owed to a guarantee.
  for (const auto& [node, use] : reservation.places) {
    if (fence) fence->withhold(node_index.node(node));
  }
}

}  // namespace inspan::scheduler
