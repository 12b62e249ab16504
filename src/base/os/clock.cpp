#include "base/os/clock.h"

#include <algorithm>
#include <atomic>
#include <ctime>
#include <mutex>
#include <optional>
#include <sstream>

#include "base/os/file.h"
#include "base/os/system.h"
#include "base/types/wall_clock.h"

namespace inspan::os {
namespace {

using namespace std::chrono_literals;

// Two readings of the boot time differ by no more than this, unless somebody has set the clock.
constexpr Duration kJitter = 5ms;

std::mutex clock_mutex;
std::optional<WallClock> wall_clock;
// The boot time according to the machine's clock while that clock is believed, and otherwise Time::min(). It gives
// `now` a fast path that needs no lock.
std::atomic<Time> believed_boot = Time::min();

// Reads the machine's clock and the uptime together. It retries if the thread was preempted between the two, which
// would look like a step of the clock.
WallClock::Reading read_machine() {
  while (true) {
    const Duration before = uptime();
    const WallClock::Reading reading{machine_time(), uptime()};
    if (reading.uptime - before < kJitter) return reading;
  }
}

struct Times {
  Clocks clocks;
  Time trusted;
};

Times read_times() {
  const std::scoped_lock lock(clock_mutex);
  const WallClock::Reading reading = read_machine();
  if (!wall_clock) wall_clock.emplace(reading);
  const Time own = wall_clock->now(reading);
  believed_boot = own == reading.machine ? own - reading.uptime : Time::min();
  return {{own, reading.uptime}, wall_clock->trusted(reading)};
}

std::string boot_id() {
  const std::string text = read_file("/proc/sys/kernel/random/boot_id").value_or("unknown");
  return text.substr(0, text.find('\n'));
}

std::string clock_file_path(const std::string& folder) {
  return folder + "/clock";
}

}  // namespace

Duration uptime() {
  timespec time{};
  ::clock_gettime(CLOCK_BOOTTIME, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::floor<Duration>(std::chrono::nanoseconds(time.tv_nsec));
}

Time machine_time() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now());
}

Time now() {
  const Time machine = machine_time();
  const Time boot = machine - uptime();
  const Time believed = believed_boot;
  return believed <= boot + kJitter && boot - kJitter <= believed ? machine : read_times().clocks.now;
}

Time trusted_now() {
  return read_times().trusted;
}

Clocks read_clocks() {
  return read_times().clocks;
}

void restore_clocks(const std::string& folder, RestoredTimes what) {
  std::istringstream note(read_file(clock_file_path(folder)).value_or(""));
  std::string boot;
  Duration::rep noted_uptime = 0;
  Duration::rep own = 0;
  Duration::rep trusted = 0;
  const auto is_sane = [](Duration::rep time) { return time >= 0 && Duration(time) < std::chrono::years(10'000); };
  if (note >> boot >> noted_uptime >> own >> trusted && is_sane(noted_uptime) && is_sane(own) && is_sane(trusted)) {
    const std::scoped_lock lock(clock_mutex);
    const WallClock::Reading reading = read_machine();
    // After a reboot, all that is known is that time has not gone backwards.
    const bool same_boot = boot == boot_id() && Duration(noted_uptime) <= reading.uptime;
    const Duration passed = same_boot ? reading.uptime - Duration(noted_uptime) : Duration();
    const Time least = Time(Duration(own)) + passed;
    const Time expected = same_boot ? least : std::max(least, reading.machine);
    wall_clock.emplace(reading, what == RestoredTimes::both_times ? expected : reading.machine,
                       Time(Duration(trusted)) + passed);
    believed_boot = Time::min();
  }
  save_clocks(folder);
}

void save_clocks(const std::string& folder) {
  const auto [clocks, trusted] = read_times();
  const std::string note = fmt::format("{} {} {} {}\n", boot_id(), clocks.uptime.count(),
                                       clocks.now.time_since_epoch().count(), trusted.time_since_epoch().count());
  std::ignore = replace_file(clock_file_path(folder), note, Durability::process_crash);
}

}  // namespace inspan::os
