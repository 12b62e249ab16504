// A trace is what is replayed: nodes, projects and jobs, read from their files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/project_policy.h"
#include "core/scheduler/queue/demand.h"

namespace inspan::simulate {

struct TraceNode {
  std::string name;
  Hardware hardware;
};

struct TraceJob {
  std::string name;
  std::string project;
  std::string user;
  Time arrives;
  Duration lasts{};
  std::optional<int> priority;
  bool says_preemptible = false;  // The trace says whether the job is preemptible. Otherwise its project decides.
  scheduler::DemandPtr demand;
};

struct Trace {
  std::vector<TraceNode> nodes;
  std::vector<ProjectPolicy> projects;
  std::vector<TraceJob> jobs;  // The jobs are in file order.
};

// Reads the files. With `timed`, each job must have an arrival and a duration.
Result<Trace> read_trace(const std::optional<std::string>& nodes, const std::string& jobs,
                         const std::optional<std::string>& projects, bool timed);

// Reads the jobs. Where the file does not give a job's nodes, the job is split into nodes of `node_gpus`.
Result<std::vector<TraceJob>> read_jobs(const std::string& path, int node_gpus, bool timed);

}  // namespace inspan::simulate
