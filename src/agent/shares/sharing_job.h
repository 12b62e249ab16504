// The time slicer's state for one job with shares: its share of each GPU, and its processes there.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/shares/load_estimator.h"
#include "base/types/id.h"
#include "core/model/grant.h"
#include "share/api/protocol.h"

namespace inspan::shares {

using SteadyTime = std::chrono::steady_clock::time_point;
using ClientId = SerialId<struct ClientTag>;  // The id of a process's connection to the agent.

// An order that sets a gate, and the process to send it to.
struct GateCommand {
  ClientId client;
  share::Order order;
};

// The state of one process on one GPU.
struct Process {
  // The number of the process's latest request.
  std::uint32_t request = 0;
  // The process wants to launch.
  bool wants = false;
  // The process's gate is shut, but its work on the GPU has not finished.
  bool draining = false;
  share::Gate gate = share::Gate::shut;
  // The process reports its usage. The library of the first release does not, and knows only the gates `shut`, `turn`
  // and `open`.
  bool reports = false;
  int backlog = 0;  // The number of unfinished launches, while the process drains.
  LoadEstimator load;
};

// A job's share of one GPU.
struct GpuShare {
  std::string uuid;
  MilliGpus compute;
  bool strict = false;
  std::map<ClientId, Process> processes;
  // The GPU's time must be divided. Otherwise the share's gates are open, and the time slicer skips it.
  bool contested = false;
  double weight = 1;
  double virtual_time = 0;  // The seconds that the share has been charged, divided by its weight.
  double balance = 0;       // The token bucket of a strict share: the seconds that it may still use.
  // When the share last wanted the GPU or had work on it.
  SteadyTime active_at;

  // These return whether some process wants the GPU, has a gate that is not shut, or is draining.
  bool wants() const;
  bool holds() const;
  bool is_draining() const;
  bool has_gate(share::Gate gate) const;
  bool competes() const { return contested && wants(); }

  // Sums over the processes that want the GPU or are draining, as fractions of its time. See load_estimator.h.
  struct Estimate {
    bool complete = true;  // Every process has been measured.
    bool doubtful = false;
    double measured_demand = 0;  // The demand of the processes that have been measured.
    double demand = 0;
    double received = 0;  // The time that the processes get beside other jobs.

    double speed() const { return demand > 0 ? received / demand : 1; }
  };
  Estimate estimate() const;
};

// A job with shares on this node.
struct SharingJob {
  std::vector<GpuShare> gpu_shares;  // The shares are in the order of the job's account file.
  bool spans_nodes = false;
  // The job's library is too old for `quiesce`, and a collective of its was left stranded.
  bool cannot_quiesce = false;

  bool is_time_sliced = true;  // The job gets time slices. Otherwise it runs beside the others.
  bool saturates = true;       // The job would keep a GPU busy, as far as is known.
  bool probing = false;        // The job is due to have its GPUs to itself, or has them.
  bool woke = false;           // The job was idle until its last request.
  bool catches_up = false;     // The probe is to make up for the job's neighbours, and not to measure the job.
  bool is_alone = false;       // The others have made way for the job's probe.
  double probe_credit = 0;     // This credit and the next are in seconds.
  double catch_up_credit = 0;
  double catch_up_rate = 0;   // The fraction of the time for which the job earns catch-up credit.
  SteadyTime slice_ended_at;  // When the last time slice ended, or when the job began to wait.
  // A job with several GPUs that could not run beside the others gets time slices until then.
  SteadyTime time_sliced_until;

  // The state of `quiesce`, since the last time slice ended.
  struct Quiescing {
    SteadyTime heard_at;
    int rounds = 0;
    int backlog = 0;  // The largest backlog at the last round.
    int passed = 0;   // The launches that were let through since that backlog last changed.
  };
  Quiescing quiescing;

  // These functions consider only the contested shares. A gang is a job with more than one of those.
  bool competes() const;
  bool holds() const;
  bool is_draining() const;
  bool is_gang() const;
  bool reports() const;

  // Returns whether the time slicer cannot bring the job's ranks to rest together, so that only windows of
  // wall-clock time can keep them in step.
  bool uses_time_windows() const { return spans_nodes || cannot_quiesce; }

  // Adds the commands that give this gate to each process that wants the GPU, in the contested shares or in the others.
  void set_gates(share::Gate gate, bool of_contested_shares, std::vector<GateCommand>& commands);
  // Brings the ranks of a gang to rest together, after its time slice has ended.
  void quiesce(SteadyTime now, std::vector<GateCommand>& commands);
};

}  // namespace inspan::shares
