// Drives the scheduler with a trace in place of users and agents.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/grant.h"
#include "simulate/trace.h"

namespace inspan::simulate {

// How the projects share the cluster in a replay.
enum class Sharing : std::uint8_t {
  alone,       // Each project is on a private cluster, which is made of its cells.
  guarantees,  // The projects have the guarantees that the files give.
  borrowing,   // The projects have those guarantees, and every job is preemptible.
  quotas       // There are no cells. Each project is limited to as many GPUs as it was guaranteed.
};

struct JobResult {
  bool ran = false;
  Duration queued{};  // All the time in the queue, until the job's last start.
  Duration delay{};   // The time in the queue, and the time lost to evictions.
  int evictions = 0;
};

struct TimelinePoint {
  Time at;
  MilliGpus allocated;
  int waiting = 0;
};

struct Replay {
  std::vector<JobResult> job_results;   // The results, in the order of the trace's jobs.
  std::vector<TimelinePoint> timeline;  // The totals after each change, in order of time.
  double lost_gpu_hours = 0;
  std::optional<std::string> first_refusal;
};

// Replays the trace. With a `checkpoint`, an evicted job keeps its work up to the last multiple of that interval.
Result<Replay> replay(const Trace& trace, Sharing sharing, std::optional<Duration> checkpoint);

struct FillResult {
  std::vector<std::vector<Placement>> placements;  // The placements of each job. A job that was dropped has none.
  MilliGpus asked;
  MilliGpus allocated;
};

// Places the jobs in file order, with none ever ending, to measure packing. A job that does not fit is dropped.
Result<FillResult> fill(const Trace& trace);

}  // namespace inspan::simulate
