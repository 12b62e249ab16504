#include "agent/attempt/processes.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>

#include "agent/attempt/proc_files.h"
#include "base/os/file.h"

namespace inspan::attempt {
namespace {

std::vector<pid_t> numbers_in_folder(const std::string& path) {
  std::vector<pid_t> ids;
  for (const std::string& name : os::list_folder(path).value_or(std::vector<std::string>())) {
    if (const auto id = static_cast<pid_t>(number_in(name)); id > 0) ids.push_back(id);
  }
  return ids;
}

}  // namespace

std::vector<pid_t> descendants(pid_t supervisor) {
  std::vector<pid_t> found{supervisor};
  for (std::size_t i = 0; i < found.size(); ++i) {
    const pid_t parent = found[i];
    for (const pid_t thread : numbers_in_folder(fmt::format("/proc/{}/task", parent))) {
      const std::string children = read_proc(parent, fmt::format("task/{}/children", thread));
      for (const auto word : std::views::split(children, ' ')) {
        if (const auto child = static_cast<pid_t>(number_in({word.begin(), word.end()})); child > 0)
          found.push_back(child);
      }
    }
  }
  found.erase(found.begin());
  return found;
}

std::vector<pid_t> with_cgroup_members(const std::vector<pid_t>& processes, const cgroups::Group& group) {
  std::set<pid_t> all(processes.begin(), processes.end());
  for (const pid_t member : cgroups::members(group)) all.insert(member);
  return {all.begin(), all.end()};
}

std::vector<pid_t> marked_processes(const std::string& mark) {
  // A record that was lost in a power failure has no mark. An empty mark would match every process that has blanked its
  // environment.
  if (mark.empty()) return {};
  std::vector<pid_t> marked = all_processes();
  const std::string entry = '\0' + mark + '\0';
  std::erase_if(marked, [&](pid_t pid) { return ('\0' + read_proc(pid, "environ")).find(entry) == std::string::npos; });
  return marked;
}

std::vector<pid_t> all_processes() {
  return numbers_in_folder("/proc");
}

// The kubelet names a pod's cgroup /podUID/ or, with the systemd driver, -podU_I_D.slice.
std::string pod_uid_of(pid_t pid) {
  constexpr std::size_t kLength = 36;
  const std::string groups = read_proc(pid, "cgroup");
  for (std::size_t at = groups.find("pod"); at != std::string::npos; at = groups.find("pod", at + 1)) {
    std::string uid = groups.substr(at + 3, kLength);
    std::ranges::replace(uid, '_', '-');
    if (uid.size() == kLength && uid.find_first_not_of("0123456789abcdef-") == std::string::npos) return uid;
  }
  return {};
}

std::string process_name(pid_t pid) {
  const std::string name = read_proc(pid, "comm");
  return name.substr(0, name.find('\n'));
}

cgroups::Usage measure_usage(const cgroups::Group& group, pid_t supervisor, const std::vector<pid_t>& of_pod) {
  constexpr int kOwnTime = 14;       // The field utime, which stime follows.
  constexpr int kChildrenTime = 16;  // The field cutime, which cstime follows. Both count reaped children.
  cgroups::Usage usage = cgroups::usage(group);
  if (usage.cpu_time && usage.working_set) return usage;

  const auto ticks_at = [](const std::string& stat, int field) {
    return stat_field(stat, field) + stat_field(stat, field + 1);
  };
  std::uint64_t ticks = ticks_at(read_proc(supervisor, "stat"), kChildrenTime);
  std::uint64_t kilobytes = 0;
  const std::vector<pid_t> processes = of_pod.empty() ? descendants(supervisor) : of_pod;
  for (const pid_t pid : processes) {
    const std::string stat = read_proc(pid, "stat");
    ticks += ticks_at(stat, kOwnTime) + ticks_at(stat, kChildrenTime);
    if (usage.working_set) continue;
    // Forked workers share pages, and only smaps_rollup, which costs more to read, counts those once.
    const std::string shares = processes.size() > 1 ? read_proc(pid, "smaps_rollup") : "";
    const std::string sizes = shares.empty() ? read_proc(pid, "status") : shares;
    for (const std::string_view name : {"Pss_Anon", "Pss_Shmem", "RssAnon", "RssShmem"})
      kilobytes += field_of(sizes, name);
  }
  if (!usage.cpu_time) usage.cpu_time = std::chrono::microseconds(ticks * 1'000'000 / ::sysconf(_SC_CLK_TCK));
  if (!usage.working_set && kilobytes > 0) usage.working_set = kKilobyte * static_cast<std::int64_t>(kilobytes);
  return usage;
}

WriteCounters writes_of(pid_t pid) {
  const std::string figures = os::read_file(fmt::format("/proc/{}/io", pid)).value_or("");
  const auto figure = [&](std::string_view label) {
    std::int64_t value = 0;
    if (const std::size_t start = figures.find(label); start != std::string::npos)
      std::from_chars(figures.data() + start + label.size(), figures.data() + figures.size(), value);
    return value;
  };
  // Only write_bytes counts what is written through a mapping, and only wchar counts what goes to a tmpfs.
  return {Bytes{std::max(figure("\nwchar: "), figure("\nwrite_bytes: "))}, figure("\nsyscw: ")};
}

}  // namespace inspan::attempt
