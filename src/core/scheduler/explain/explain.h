// Why a run does not start, in sentences with the numbers.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/scheduler/scheduler.h"

namespace inspan::scheduler {

enum class Obstacle : std::uint8_t {
  never,      // nothing would hold it, however long it waited
  limit,      // of its project or user
  capacity,   // no node has the room
  nodes,      // those that would do take no work
  withheld,   // a GPU that would do is set aside, or a process that inspan did not start has it
  guarantee,  // its project's cells are in use, or the free hardware is kept for another's
  queue,      // what it could use is held for a run ahead of it
  eviction    // it has a place, which others are leaving
};
INSPAN_VALUES(Obstacle, never, limit, capacity, nodes, withheld, guarantee, queue, eviction)

struct Blocker {
  Obstacle kind = Obstacle::capacity;
  std::string message;
  std::string detail;  // goes on from the message, where there is room for it
};

// What the reader may know another run as.
using Namer = std::function<std::string(const Request&)>;

// Absent if the run could start once the cluster is empty.
std::optional<std::string> why_never(const Scheduler& scheduler, const Request& request);

// Of a run that has not started, the weightiest first. There is at least one.
std::vector<Blocker> blockers_of(const Scheduler& scheduler, RunId run, Time now, const Namer& name);

// "A100:80GB:8 and T4:16GB:2"
std::string gpus_in(const Books& books);

}  // namespace inspan::scheduler
