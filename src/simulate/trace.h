// What is replayed: nodes, projects and jobs, from their files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/terms.h"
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
  bool says_preemptible = false;  // or leaves it to its project
  scheduler::DemandPtr demand;
};

struct Trace {
  std::vector<TraceNode> nodes;
  std::vector<ProjectTerms> projects;
  std::vector<TraceJob> jobs;  // in file order
};

// `timed` needs each job's arrival and duration.
Result<Trace> read_trace(const std::optional<std::string>& nodes, const std::string& jobs,
                         const std::optional<std::string>& projects, bool timed);

// `node_gpus` is what a larger job is split by, where the file does not say.
Result<std::vector<TraceJob>> read_jobs(const std::string& path, int node_gpus, bool timed);

}  // namespace inspan::simulate
