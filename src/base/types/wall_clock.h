// The time of day for a program that must survive a wrong system clock. It compares the machine's clock with the boot
// clock, which cannot be set, and accepts a jump only once the jump has lasted.
#pragma once

#include "base/types/quantity.h"

namespace inspan {

// A filter on readings of the machine's clock. It reads no clock itself; base/os/clock.h feeds the process's one
// instance.
class WallClock {
 public:
  // `now` follows a correction below kMinJump at once, and a larger jump once it has lasted for kFollowedAfter.
  static constexpr Duration kMinJump = std::chrono::minutes(1);
  static constexpr Duration kFollowedAfter = std::chrono::minutes(10);
  // Retention may delete data up to kRetentionTolerance too early. `trusted` follows a larger forward jump only once it
  // has lasted for kTrustedAfter, which is longer than anything else waits.
  static constexpr Duration kRetentionTolerance = std::chrono::hours(1);
  static constexpr Duration kTrustedAfter = std::chrono::hours(6);

  // The machine's clock and the boot clock, read at the same moment.
  struct Reading {
    Time machine;
    Duration uptime{};
  };

  explicit WallClock(const Reading& first) : WallClock(first, first.machine, first.machine) {}

  // Starts from the values that an earlier process would have returned from `now` and `trusted` at this moment.
  WallClock(const Reading& first, Time own, Time trusted_time);

  Time now(const Reading& reading);

  // Returns the time from which the age of data may be counted in order to delete it. It is never later than `now`.
  Time trusted(const Reading& reading);

 private:
  // Each of these fields is the time of the boot according to one clock: the machine's, `now` and `trusted`.
  Time machine_boot_;
  Time own_boot_;
  Time trusted_boot_;
  Duration jumped_at_;  // The uptime when the machine's clock last jumped, or was first read.
};

}  // namespace inspan
