// Explains why a run does not start, in sentences with the numbers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {

enum class Obstacle : std::uint8_t {
  never,      // Nothing would hold the run, however long it waited.
  limit,      // A quota of the run's project or user stops it.
  capacity,   // No node has the room.
  nodes,      // The nodes that would do take no work.
  withheld,   // A GPU that would do is set aside, or a process that inspan did not start has it.
  guarantee,  // The project's cells are in use, or the free hardware is kept for another project's.
  queue,      // What the run could use is reserved for a run ahead of it.
  eviction    // The run is nominated, and other runs are leaving its nodes.
};
INSPAN_VALUES(Obstacle, never, limit, capacity, nodes, withheld, guarantee, queue, eviction)

// One reason for a wait.
struct Blocker {
  Obstacle kind = Obstacle::capacity;
  std::string message;
  std::string detail;  // The detail continues the message, where there is room to show it.
};

// Returns the name under which the reader may know another run.
using Namer = std::function<std::string(const Request&)>;

// Returns why the run could not start even on the empty cluster, or nothing if it could.
std::optional<std::string> why_never(const Scheduler& scheduler, const Request& request);

// Returns why a run has not started, the weightiest reason first. There is always at least one.
std::vector<Blocker> blockers_of(const Scheduler& scheduler, RunId run, Time now, const Namer& name);

// Lists the nodes' GPUs, as in "A100:80GB:8 and T4:16GB:2".
std::string gpus_in(const NodeIndex& node_index);

}  // namespace inspan::scheduler
