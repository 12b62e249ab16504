#include "agent/node/idle_clock.h"

#include <unistd.h>

#include <charconv>
#include <utility>

#include "base/os/clock.h"
#include "base/os/file.h"

namespace inspan::agent {

IdleClock::IdleClock(const std::string& folder, BlockingQueue& disk)
    : disk_(disk), path_(folder + "/idle-since"), boot_(os::read_file("/proc/sys/kernel/random/boot_id").value_or("")) {
  const std::string text = os::read_file(path_).value_or("");
  std::int64_t since = -1;
  if (!boot_.empty() && text.starts_with(boot_))
    std::from_chars(text.data() + boot_.size(), text.data() + text.size(), since);
  if (since >= 0 && Duration(since) <= os::uptime()) saved_ = Duration(since);
}

void IdleClock::save(std::optional<Duration> idle_since) {
  if (std::exchange(saved_, idle_since) == idle_since) return;
  disk_.post([path = path_, boot = boot_, idle_since] {
    // If the file cannot be written, the count starts afresh with the next agent.
    if (!idle_since ||
        !os::replace_file(path, boot + std::to_string(idle_since->count()), os::Durability::process_crash))
      ::unlink(path.c_str());
  });
}

}  // namespace inspan::agent
