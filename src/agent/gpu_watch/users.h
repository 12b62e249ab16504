// Whose the processes are that the driver lists on one GPU.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "agent/gpu_watch/jobs.h"
#include "agent/gpus/vendor.h"
#include "core/model/condition.h"

namespace inspan::agent {

// Whether the agent is in the host's namespace of process ids.
bool sees_all_processes();

class GpuUsers {
 public:
  struct Own {
    std::vector<int> processes;
    std::optional<Bytes> memory = Bytes{};
  };

  struct Census {
    std::map<AttemptKey, Own> jobs;
    std::vector<Outsider> outsiders;
    bool has_unknown = false;  // processes that may be a job's or not
    Bytes unknown;
  };

  // One that belongs to no job counts once it has been seen twice, unless it was there at the first census. It may be
  // of a job that is only starting or has just ended.
  Census take(const std::vector<gpus::Process>& processes, const std::vector<const Supervised*>& attempts);

 private:
  struct Identity {
    std::optional<AttemptKey> job;
    std::optional<Outsider> outsider;
    int sightings = 0;
  };

  std::map<int, Identity> known_;
  bool is_first_ = true;
};

}  // namespace inspan::agent
