// Drives the scheduler with a trace in place of users and agents.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/grant.h"
#include "simulate/trace.h"

namespace inspan::simulate {

enum class Sharing : std::uint8_t {
  alone,       // each project on a cluster of its own, which is its cells
  guarantees,  // as the files say
  borrowing,   // the same, with every job preemptible
  quotas       // no cells: each project is limited to as many GPUs
};

struct Fate {
  bool ran = false;
  Duration queued{};  // in all, until its last start
  Duration delay{};   // that, and the time lost to evictions
  int evictions = 0;
};

struct Moment {
  Time at;
  MilliGpus allocated;
  int waiting = 0;
};

struct Replay {
  std::vector<Fate> fates;      // by job
  std::vector<Moment> moments;  // each change, in order
  double lost_gpu_hours = 0;
  std::optional<std::string> first_refusal;
};

Result<Replay> replay(const Trace& trace, Sharing sharing, std::optional<Duration> checkpoint);

struct Filled {
  std::vector<std::vector<Placement>> placements;  // by job; none for one that was dropped
  MilliGpus asked;
  MilliGpus allocated;
};

Result<Filled> fill(const Trace& trace);

}  // namespace inspan::simulate
