// A summary of the nodes that have gained room, against which waiting runs are tested in a few nanoseconds. It lets
// through every run that those nodes could help, and few others, as queueing hints do in Kubernetes.
#pragma once

#include <span>
#include <vector>

#include "core/scheduler/queue/queue.h"

namespace inspan::scheduler {

struct Pool;

class FreedCapacity {
 public:
  // Adds the nodes that have gained room since the last call. Call it before each scan of the queue.
  void update(const Pool& pool, const Ranking& ranking, std::span<const NodeId> freed);
  bool empty() const { return nodes_.empty(); }

  bool may_help(const ShapeGroup& shape_group) const;

  // Returns whether the nodes may help a run with that need, at the class's position in the queue.
  bool may_help(const Pool& pool, const Ranking& ranking, const Need& need, const EquivalenceClass& eq_class) const;

 private:
  // The room on one node or, where several are merged, the most of each amount on any of them.
  struct NodeSummary {
    KindMask kinds = 0;
    int whole_gpus = 0;
    MilliGpus share;
    Millicores cpus;
    Bytes memory;
    EqClassId reserved_for;  // The class that the node is reserved for, if any.
    // Only a run with a higher priority than this can have the room, since it must evict others.
    int above_priority = -1;

    bool meets(const Need& need) const;
  };

  void add(const Pool& pool, const Ranking& ranking, std::span<const NodeId> nodes);
  void add(std::vector<NodeSummary>& summaries, const Node& node, const Room& room, EqClassId reserved_for,
           int above_priority) const;

  std::vector<NodeId> nodes_;
  std::size_t updates_ = 0;  // The number of updates since the summaries were last rebuilt.
  std::vector<NodeSummary> non_preemptible_;
  std::vector<NodeSummary> preemptible_;
};

}  // namespace inspan::scheduler
