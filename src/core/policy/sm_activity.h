// Tells a GPU that does real work from one that is only busy.
//
// Utilisation is the time in which any kernel ran, so one tiny kernel in a loop reads as 100%. SM activity is the
// fraction of the streaming multiprocessors (SMs) that had a warp, averaged over the same time.
#pragma once

#include "core/model/sample.h"

namespace inspan {

// Sums over the hours for which a GPU reported both its SM activity and its memory bandwidth. `add_to` adds two of
// these.
struct SmHours {
  double measured = 0;
  double busy = 0;       // The hours weighted by utilisation.
  double active = 0;     // The hours weighted by SM activity.
  double bandwidth = 0;  // The hours weighted by the use of memory bandwidth.
};

// Returns the sums for one sample. They are all zero if the sample lacks one of the three figures.
SmHours sm_hours_of(const GpuSample& gpu);

// Returns whether the GPU was busy, but with kernels that left nearly all of it idle. The sums must cover a long span,
// since a few seconds of a healthy job, such as one collective, can look like that.
bool has_low_sm_activity(const SmHours& hours);

}  // namespace inspan
