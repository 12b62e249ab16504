// Charges the jobs of one GPU for its time, by weighted fair queueing. A share's virtual time is the seconds that it
// has been charged, divided by its weight.
#pragma once

#include <vector>

#include "agent/shares/sharing_job.h"

namespace inspan::shares {

// A job together with its share of one particular GPU.
struct Occupant {
  SharingJob* job = nullptr;
  GpuShare* gpu_share = nullptr;

  // Returns whether the job would use time that another job was made to give up.
  bool wants_more() const;
};
using Occupants = std::vector<Occupant>;  // All the occupants of one GPU.

// The seconds by which a time slice runs past the job's due, so that switches are rare. A gang gets more, because it
// takes longer to leave its GPUs.
inline constexpr double kOverrunSeconds = 0.010;
inline double overrun_of(const SharingJob& job) {
  return job.is_gang() ? 5 * kOverrunSeconds : kOverrunSeconds;
}

// Sets each share's weight to the fraction of the time that it reserves. Shares that reserve no time divide what the
// others have not reserved.
void assign_weights(const Occupants& gpu);

// Charges the occupants for the `seconds` up to `now`, during which no gate changed.
void charge(const Occupants& gpu, double seconds, SteadyTime now);

}  // namespace inspan::shares
