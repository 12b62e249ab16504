#include "base/types/wall_clock.h"

#include <utility>

namespace inspan {

WallClock::WallClock(const Reading& first, Time own, Time trusted_time)
    : machine_boot_(first.machine - first.uptime),
      own_boot_(own - first.uptime),
      trusted_boot_(trusted_time - first.uptime),
      jumped_at_(first.uptime) {}

Time WallClock::now(const Reading& reading) {
  const Time boot = reading.machine - reading.uptime;
  if (std::chrono::abs(boot - std::exchange(machine_boot_, boot)) >= kMinJump) jumped_at_ = reading.uptime;
  if (std::chrono::abs(boot - own_boot_) < kMinJump || reading.uptime - jumped_at_ >= kFollowedAfter) own_boot_ = boot;
  return own_boot_ + reading.uptime;
}

Time WallClock::trusted(const Reading& reading) {
  now(reading);
  if (own_boot_ - trusted_boot_ <= kRetentionTolerance || reading.uptime - jumped_at_ >= kTrustedAfter)
    trusted_boot_ = own_boot_;
  return trusted_boot_ + reading.uptime;
}

}  // namespace inspan
