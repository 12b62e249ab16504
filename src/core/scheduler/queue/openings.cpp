#include "core/scheduler/queue/openings.h"

#include <algorithm>

#include "core/scheduler/queue/backfill.h"

namespace inspan::scheduler {
namespace {

// Past this many nodes, the summaries of one kind of node are merged.
constexpr std::size_t kMostApart = 4;

}  // namespace

// Within a pass the nodes only lose room, so an old summary may let too much through, but never too little.
void Openings::update(const Pool& pool, const Ranking& ranking, std::span<const NodeId> freed) {
  nodes_.insert(nodes_.end(), freed.begin(), freed.end());
  if (++looks_ * kMostApart < nodes_.size()) return add(pool, ranking, freed);
  std::ranges::sort(nodes_);
  nodes_.erase(std::unique(nodes_.begin(), nodes_.end()), nodes_.end());
  looks_ = 0;
  firm_.clear();
  preemptible_.clear();
  add(pool, ranking, nodes_);
}

void Openings::add(const Pool& pool, const Ranking& ranking, std::span<const NodeId> nodes) {
  const Fence fence(pool.books);
  for (const NodeId id : nodes) {
    const Node& node = pool.books.node(id);
    if (node.shelf < 0 || !node.open()) continue;
    const std::optional<Room> allowed =
        fence.applies_to(node) ? std::optional(fence.room_in(node, node.firm)) : std::nullopt;
    const auto add_both = [&](Room room, int holder, int above_priority) {
      add(preemptible_, node, room, holder, above_priority);
      if (allowed) room.keep_within(*allowed);
      add(firm_, node, room, holder, above_priority);
    };
    const auto held =
        std::ranges::find_if(pool.holds, [id](const auto& entry) { return entry.second.places.contains(id); });
    if (held != pool.holds.end()) {
      Room beside = held->second.beside(node);
      beside.keep_within(node.free);
      add_both(beside, -1, -1);
    }
    add_both(node.free, held == pool.holds.end() ? -1 : held->first, -1);

    Room cleared = node.free;
    int lowest = INT32_MAX;
    for (const Tenant& tenant : node.tenants) {
      if (!tenant.is_borrower()) continue;
      cleared += tenant.use;
      lowest = std::min(lowest, tenant.phase == Phase::leaving ? 0 : ranking.teams.rank(tenant.owner, tenant.priority));
    }
    if (lowest != INT32_MAX) add_both(cleared, -1, lowest);
  }
}

void Openings::add(std::vector<Opening>& openings, const Node& node, const Room& room, int holder,
                   int above_priority) const {
  Opening own{kind_bit(node.shelf),
              std::popcount(room.whole_gpus(node.kind->hardware())),
              {},
              std::max(room.cpus, {}),
              std::max(room.memory, {}),
              holder,
              above_priority};
  for (const DeviceRoom& device : room.devices) {
    if (device.memory.value > 0) own.share = std::max({own.share, device.compute, MilliGpus{1}});
  }
  const auto same = std::ranges::find_if(openings, [&](const Opening& other) {
    return nodes_.size() > kMostApart && other.kinds == own.kinds && other.holder == holder &&
           other.above_priority == above_priority;
  });
  if (same == openings.end()) return openings.push_back(own);
  same->whole_gpus = std::max(same->whole_gpus, own.whole_gpus);
  same->share = std::max(same->share, own.share);
  same->cpus = std::max(same->cpus, own.cpus);
  same->memory = std::max(same->memory, own.memory);
}

bool Openings::Opening::meets(const Need& need) const {
  return need.whole_gpus <= whole_gpus && need.share <= share && need.cpus <= cpus && need.memory <= memory &&
         (need.kinds & kinds) != 0;
}

bool Openings::may_help(const Family& family) const {
  return std::ranges::any_of(family.need.preemptible ? preemptible_ : firm_,
                             [&](const Opening& opening) { return opening.meets(family.need); });
}

bool Openings::may_help(const Pool& pool, const Ranking& ranking, const Need& need, const Line& line) const {
  return std::ranges::any_of(need.preemptible ? preemptible_ : firm_, [&](const Opening& opening) {
    if (!opening.meets(need) || line.priority <= opening.above_priority) return false;
    const auto hold = opening.holder < 0 ? pool.holds.end() : pool.holds.find(opening.holder);
    return hold == pool.holds.end() || hold->second.lets_through(need.gone_by(ranking.now)) ||
           !binds(pool, ranking, hold->second, line);
  });
}

}  // namespace inspan::scheduler
