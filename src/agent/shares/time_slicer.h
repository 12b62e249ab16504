// Divides the time of a node's GPUs among the jobs that share them. It has no clock or I/O of its own.
//
// The driver already divides a GPU evenly, and fills one job's gaps with another's kernels. The time slicer holds a job
// back only where that would not give the others their percentages.
//
// - Jobs that would saturate a GPU get time slices, and are charged from the start of a slice until its work is done.
//   The next slice goes to the job with the least virtual time, which is weighted fair queueing (charges.h). A job has
//   its slice on all its GPUs at once, which is gang scheduling, since a collective needs every rank.
// - Lighter jobs run beside the job that has the time slice, unless they are ahead of it. They are charged by an
//   estimate (load_estimator.h).
// - A probe gives a lighter job the GPU to itself for a moment, to renew that estimate. A job that its neighbours slow
//   to less than its percentage gets further probes, in which to catch up.
// - A job with peers on other nodes gets no time slices, because those of its peers cannot be seen from here. It uses
//   time windows: it runs beside the others in a window of wall-clock time, and is held back after that window if it is
//   ahead.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/shares/charges.h"
#include "agent/shares/sharing_job.h"
#include "core/model/attempt.h"

namespace inspan::shares {

// A state machine that takes the processes' messages and decides their gates. The `ShareServer` owns it, and the
// simulation in tests/unit/shares runs the same code.
class TimeSlicer {
 public:
  void add_job(const AttemptKey& key, const std::vector<DeviceGrant>& shares, bool spans_nodes);
  void remove_job(const AttemptKey& key);

  // Call `decide` after a request of the kind `turn`, and after `on_gone`. `on_message` returns false, and does
  // nothing, for bytes that no library would send.
  bool on_message(const AttemptKey& key, ClientId client, const share::Message& message, SteadyTime now);
  void on_gone(const AttemptKey& key, ClientId client, SteadyTime now);

  // Returns the gates to change now. `wall` is the wall-clock time, on which nodes agree.
  std::vector<GateCommand> decide(SteadyTime now, Time wall);

  // Returns how soon to call `decide` again if nothing happens, or nothing while no GPU is contested.
  std::optional<Duration> next_decision() const;

 private:
  // The job that has each GPU's time slice or probe, or will have it next, by the GPU's UUID.
  using Owners = std::map<std::string, Occupant>;

  void charge_until(SteadyTime now);
  void find_contests(SteadyTime now);
  static void classify(SharingJob& job, SteadyTime now);
  void earn_probes(SharingJob& job, double seconds) const;
  void earn_catching_up(SharingJob& job, double seconds) const;
  bool is_behind(const GpuShare& gpu_share) const;
  bool has_saturating_neighbour(const GpuShare& gpu_share) const;
  static Owners choose_owners(const std::vector<SharingJob*>& eligible, SteadyTime now);
  bool is_clear_for(const SharingJob& job, SteadyTime now) const;
  share::Gate gate_by_window(SharingJob& job, Time wall) const;
  share::Gate gate_beside(SharingJob& job, const Owners& owners, SteadyTime now) const;

  std::map<AttemptKey, SharingJob> jobs_;
  std::map<std::string, Occupants> gpus_;  // The key is the GPU's UUID.
  std::optional<SteadyTime> charged_at_;
};

}  // namespace inspan::shares
