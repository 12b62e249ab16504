// The time of day for a program that must outlast a wrong clock. It compares the machine's clock with its boot clock,
// which cannot be set, and believes a jump only once the jump has lasted.
#pragma once

#include "base/types/quantity.h"

namespace inspan {

class WallClock {
 public:
  // A smaller correction is followed at once.
  static constexpr Duration kSmallestJump = std::chrono::minutes(1);
  static constexpr Duration kFollowedAfter = std::chrono::minutes(10);
  // Retention may delete so much too early. It waits longer than anything else before it believes a larger jump.
  static constexpr Duration kHarmlessToRetention = std::chrono::hours(1);
  static constexpr Duration kTrustedAfter = std::chrono::hours(6);

  struct Reading {
    Time machine;
    Duration uptime{};
  };

  explicit WallClock(const Reading& first) : WallClock(first, first.machine, first.machine) {}

  // Starts from what an earlier program would have given for `now` and `trusted` at this moment.
  WallClock(const Reading& first, Time own, Time trusted_time);

  Time now(const Reading& reading);

  // The time from which the age of data may be counted in order to delete it. It is never later than `now`.
  Time trusted(const Reading& reading);

 private:
  // Each of these is the time of the boot, as that clock has it.
  Time machine_boot_;
  Time own_boot_;
  Time trusted_boot_;
  Duration jumped_at_;  // the uptime when the machine's clock last jumped, or was first read
};

}  // namespace inspan
