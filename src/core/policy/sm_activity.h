// Tells a GPU that works from one that is only busy.
//
// Utilisation is the time in which any kernel ran, so one tiny kernel in a loop reads as 100%. SM activity is the part
// of the streaming multiprocessors (SMs) that had a warp, averaged over the same time.
#pragma once

#include "core/model/sample.h"

namespace inspan {

// Sums over the time for which a GPU gave both its SM activity and its memory bandwidth. They add up with `add_to`.
struct SmHours {
  double measured = 0;
  double busy = 0;       // weighted by utilisation
  double active = 0;     // weighted by SM activity
  double bandwidth = 0;  // weighted by the use of memory bandwidth
};

// All zero for a sample that lacks one of the three figures.
SmHours sm_hours_of(const GpuSample& gpu);

// Whether the GPU was busy, but with kernels that left nearly all of it idle. Give it a long span: a few seconds of a
// healthy job, such as one collective, can look like that.
bool has_low_sm_activity(const SmHours& hours);

}  // namespace inspan
