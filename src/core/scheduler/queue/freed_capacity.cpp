#include "core/scheduler/queue/freed_capacity.h"

#include <algorithm>

#include "core/scheduler/queue/backfill.h"

namespace inspan::scheduler {
namespace {

// Past this many nodes, the summaries of one kind of node are merged.
constexpr std::size_t kMaxUnmergedNodes = 4;

}  // namespace

// Within a pass the nodes only lose room, so an old summary may let too much through, but never too little.
void FreedCapacity::update(const Pool& pool, const Ranking& ranking, std::span<const NodeId> freed) {
  nodes_.insert(nodes_.end(), freed.begin(), freed.end());
  if (++updates_ * kMaxUnmergedNodes < nodes_.size()) return add(pool, ranking, freed);
  std::ranges::sort(nodes_);
  nodes_.erase(std::unique(nodes_.begin(), nodes_.end()), nodes_.end());
  updates_ = 0;
  non_preemptible_.clear();
  preemptible_.clear();
  add(pool, ranking, nodes_);
}

void FreedCapacity::add(const Pool& pool, const Ranking& ranking, std::span<const NodeId> nodes) {
  const Fence fence(pool.node_index);
  for (const NodeId id : nodes) {
    const Node& node = pool.node_index.node(id);
    if (!node.node_class.is_set() || !node.ready()) continue;
    const std::optional<Room> allowed =
        fence.applies_to(node) ? std::optional(fence.allowed_room(node, node.bindable)) : std::nullopt;
    const auto add_both = [&](Room room, EqClassId reserved_for, int above_priority) {
      add(preemptible_, node, room, reserved_for, above_priority);
      if (allowed) room.keep_within(*allowed);
      add(non_preemptible_, node, room, reserved_for, above_priority);
    };
    const auto reserved =
        std::ranges::find_if(pool.reservations, [id](const auto& entry) { return entry.second.places.contains(id); });
    if (reserved != pool.reservations.end()) {
      Room room_beside = reserved->second.room_beside(node);
      room_beside.keep_within(node.free);
      add_both(room_beside, EqClassId(), -1);
    }
    add_both(node.free, reserved == pool.reservations.end() ? EqClassId() : reserved->first, -1);

    Room cleared = node.free;
    int lowest = INT32_MAX;
    for (const Allocation& allocation : node.allocations) {
      if (!allocation.is_evictable()) continue;
      cleared += allocation.use;
      lowest = std::min(lowest, allocation.phase == Phase::leaving
                                    ? 0
                                    : ranking.projects.rank(allocation.owner, allocation.priority));
    }
    if (lowest != INT32_MAX) add_both(cleared, EqClassId(), lowest);
  }
}

void FreedCapacity::add(std::vector<NodeSummary>& summaries, const Node& node, const Room& room, EqClassId reserved_for,
                        int above_priority) const {
  NodeSummary own{kind_bit(node.node_class),
                  std::popcount(room.whole_gpus(node.kind->hardware())),
                  {},
                  std::max(room.cpus, {}),
                  std::max(room.memory, {}),
                  reserved_for,
                  above_priority};
  for (const DeviceRoom& device : room.devices) {
    if (device.memory.value > 0) own.share = std::max({own.share, device.compute, MilliGpus{1}});
  }
  const auto same = std::ranges::find_if(summaries, [&](const NodeSummary& other) {
    return nodes_.size() > kMaxUnmergedNodes && other.kinds == own.kinds && other.reserved_for == reserved_for &&
           other.above_priority == above_priority;
  });
  if (same == summaries.end()) return summaries.push_back(own);
  same->whole_gpus = std::max(same->whole_gpus, own.whole_gpus);
  same->share = std::max(same->share, own.share);
  same->cpus = std::max(same->cpus, own.cpus);
  same->memory = std::max(same->memory, own.memory);
}

bool FreedCapacity::NodeSummary::meets(const Need& need) const {
  return need.whole_gpus <= whole_gpus && need.share <= share && need.cpus <= cpus && need.memory <= memory &&
         (need.kinds & kinds) != 0;
}

bool FreedCapacity::may_help(const ShapeGroup& shape_group) const {
  return std::ranges::any_of(shape_group.need.preemptible ? preemptible_ : non_preemptible_,
                             [&](const NodeSummary& summary) { return summary.meets(shape_group.need); });
}

bool FreedCapacity::may_help(const Pool& pool, const Ranking& ranking, const Need& need,
                             const EquivalenceClass& eq_class) const {
  return std::ranges::any_of(need.preemptible ? preemptible_ : non_preemptible_, [&](const NodeSummary& summary) {
    if (!summary.meets(need) || eq_class.priority <= summary.above_priority) return false;
    const auto reservation =
        summary.reserved_for.is_set() ? pool.reservations.find(summary.reserved_for) : pool.reservations.end();
    return reservation == pool.reservations.end() || reservation->second.allows_backfill(need.gone_by(ranking.now)) ||
           !must_respect(pool, ranking, reservation->second, eq_class);
  });
}

}  // namespace inspan::scheduler
