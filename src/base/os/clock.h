// The clocks behind `os::now`, which rides out a jump of the machine's clock as base/types/wall_clock.h describes.
#pragma once

#include <cstdint>
#include <string>

#include "base/types/quantity.h"

namespace inspan::os {

// The time since the machine's boot, with any suspension. Nobody can set it, and all processes read the same.
Duration uptime();

// The time from which retention counts ages. It lags behind `now` for some hours after the clock has jumped forward.
Time trusted_now();

// The machine's own clock, however it has jumped. Files get their times from it.
Time machine_time();

// `now` and `uptime` at one moment. Their difference changes only when `now` is stepped.
struct Clocks {
  Time now;
  Duration uptime{};
};
Clocks read_clocks();

// A daemon notes its clocks in its data folder, so that its successor notices a jump that falls between the two.
// Without a note the machine's clock is believed. A note that cannot be read or written is no failure.
enum class Recall : std::uint8_t { trusted_time, both_times };
void recall_clocks(const std::string& folder, Recall what);
void note_clocks(const std::string& folder);

}  // namespace inspan::os
