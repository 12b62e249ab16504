// The clocks behind `os::now`, which ignores a brief jump of the machine's clock as base/types/wall_clock.h describes.
// Any thread may call these functions.
#pragma once

#include <cstdint>
#include <string>

#include "base/types/quantity.h"

namespace inspan::os {

// Returns the time since the machine's boot, including any suspension. Nobody can set this clock, and all processes
// read the same value.
Duration uptime();

// Returns the time from which retention counts ages. It lags behind `now` for some hours after the clock has jumped
// forward.
Time trusted_now();

// Returns the machine's own clock, however it has jumped. Files get their times from that clock.
Time machine_time();

// The values of `now` and `uptime` at one moment. Their difference changes only when `now` is stepped.
struct Clocks {
  Time now;
  Duration uptime{};
};
Clocks read_clocks();

// A daemon saves its clocks in its data folder and restores them at its next start, so that it notices a jump that
// happened while it was down. Without a saved file the machine's clock is believed. A file that cannot be read or
// written is not an error.
//
// RestoredTimes says whether only `trusted_now` continues from the file, or `now` as well.
enum class RestoredTimes : std::uint8_t { trusted_time, both_times };
void restore_clocks(const std::string& folder, RestoredTimes what);
void save_clocks(const std::string& folder);

}  // namespace inspan::os
