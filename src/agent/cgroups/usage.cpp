// Reads what a cgroup has used, together with the cgroups below it.
#include <algorithm>

#include "agent/cgroups/cgroups.h"
#include "agent/cgroups/files.h"

namespace inspan::cgroups {
namespace {

// Both versions count shared memory as part of the page cache, though it cannot be dropped as the rest can.
Usage from_memory_figures(std::optional<std::int64_t> anonymous, std::optional<std::int64_t> cache,
                          std::optional<std::int64_t> shared, std::optional<std::int64_t> peak) {
  Usage used;
  if (anonymous) used.working_set = Bytes{*anonymous + shared.value_or(0)};
  if (cache) used.page_cache = Bytes{std::max<std::int64_t>(*cache - shared.value_or(0), 0)};
  if (peak) used.peak_charged = Bytes{*peak};
  return used;
}

int oom_kills_in(const std::string& folder, std::string_view file) {
  return static_cast<int>(keyed_number(read_setting(folder, file), "oom_kill").value_or(0));
}

Usage usage_v2(const std::string& folder) {
  const std::string stat = read_setting(folder, "memory.stat");
  Usage used = from_memory_figures(keyed_number(stat, "anon"), keyed_number(stat, "file"), keyed_number(stat, "shmem"),
                                   read_number(folder, "memory.peak"));
  if (const auto microseconds = keyed_number(read_setting(folder, "cpu.stat"), "usage_usec")) {
    used.cpu_time = std::chrono::microseconds(*microseconds);
  }
  used.oom_kills = oom_kills_in(folder, "memory.events");
  return used;
}

Usage usage_v1(const Group& group) {
  const std::string stat = read_setting(group.memory, "memory.stat");
  Usage used =
      from_memory_figures(keyed_number(stat, "total_rss"), keyed_number(stat, "total_cache"),
                          keyed_number(stat, "total_shmem"), read_number(group.memory, "memory.max_usage_in_bytes"));
  if (const auto nanoseconds = read_number(group.cpuacct, "cpuacct.usage")) {
    used.cpu_time = std::chrono::microseconds(*nanoseconds / 1000);
  }
  // v1 counts an OOM kill only in the victim's own cgroup.
  for (const std::string& folder : subtree(group.memory)) used.oom_kills += oom_kills_in(folder, "memory.oom_control");
  return used;
}

}  // namespace

Usage usage(const Group& group) {
  return group.unified.empty() ? usage_v1(group) : usage_v2(group.unified);
}

}  // namespace inspan::cgroups
