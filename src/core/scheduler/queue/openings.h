// A summary of the nodes that have gained room, against which waiting runs are tested in a few nanoseconds. It lets
// through every run that those nodes could help, and few others.
#pragma once

#include <span>
#include <vector>

#include "core/scheduler/queue/queue.h"

namespace inspan::scheduler {

struct Pool;

class Openings {
 public:
  // Before each look at the queue, with the nodes that have gained room since the last.
  void update(const Pool& pool, const Ranking& ranking, std::span<const NodeId> freed);
  bool empty() const { return nodes_.empty(); }

  bool may_help(const Family& family) const;

  // A run with that need, in the place that the line has in the queue.
  bool may_help(const Pool& pool, const Ranking& ranking, const Need& need, const Line& line) const;

 private:
  struct Opening {
    KindMask kinds = 0;
    int whole_gpus = 0;
    MilliGpus share;
    Millicores cpus;
    Bytes memory;
    int holder = -1;  // the line that it is held for
    int above_priority = -1;

    bool meets(const Need& need) const;
  };

  void add(const Pool& pool, const Ranking& ranking, std::span<const NodeId> nodes);
  void add(std::vector<Opening>& openings, const Node& node, const Room& room, int holder, int above_priority) const;

  std::vector<NodeId> nodes_;
  std::size_t looks_ = 0;  // since they were all summed up
  std::vector<Opening> firm_;
  std::vector<Opening> preemptible_;
};

}  // namespace inspan::scheduler
