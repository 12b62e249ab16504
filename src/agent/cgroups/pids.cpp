#include "agent/cgroups/pids.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "agent/cgroups/files.h"
#include "agent/cgroups/mounts.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

constexpr std::int64_t kPidMaxLimit = 1 << 22;

const std::string& folder_of(const Group& group) {
  return group.unified.empty() ? group.pids : group.unified;
}

int part_for_jobs(std::int64_t ceiling) {
  return static_cast<int>(std::min(ceiling, kPidMaxLimit) * 3 / 4);
}

}  // namespace

int machine_process_budget() {
  std::int64_t ceiling = kPidMaxLimit;
  for (const char* setting : {"pid_max", "threads-max"})
    ceiling = std::min(ceiling, read_number("/proc/sys/kernel", setting).value_or(ceiling));
  // The kernel does not hold root to this limit.
  if (rlimit own{}; ::geteuid() != 0 && ::getrlimit(RLIMIT_NPROC, &own) == 0)
    ceiling = static_cast<std::int64_t>(std::min(static_cast<rlim_t>(ceiling), own.rlim_cur));
  return part_for_jobs(ceiling);
}

int node_process_budget() {
  int budget = machine_process_budget();
  const Group own = own_group();
  for (const std::string& folder : self_and_ancestors(folder_of(own)))
    budget = std::min(budget, part_for_jobs(read_number(folder, "pids.max").value_or(kPidMaxLimit)));
  return budget;
}

Result<> limit_processes(const Group& group, int limit) {
  return folder_of(group).empty() ? Result<>() : write_setting(folder_of(group), "pids.max", limit);
}

std::optional<RefusedBy> refused_processes(const Group& job, int job_limit) {
  const std::string& folder = folder_of(job);
  if (keyed_number(read_setting(folder, "pids.events"), "max").value_or(0) == 0) return std::nullopt;
  // Most kernels count a refusal in the job's group whichever limit caused it, so the job's peak tells which it was.
  // Kernels before Linux 6.1 keep no peak.
  return read_number(folder, "pids.peak").value_or(job_limit) < job_limit ? RefusedBy::node_limit
                                                                          : RefusedBy::job_limit;
}

std::optional<int> excess_processes(const Group& job, double reserved_part) {
  if (folder_of(job).empty()) return std::nullopt;
  const std::string node = os::parent_of(folder_of(job));
  const std::optional<std::int64_t> limit = read_number(node, "pids.max");
  const std::int64_t all = read_number(node, "pids.current").value_or(0);
  if (!limit || all * 100 < *limit * 95) return std::nullopt;

  const std::int64_t own = read_number(folder_of(job), "pids.current").value_or(0);
  const auto is_job = [&](const std::string& folder) { return os::parent_of(folder) == node; };
  const std::int64_t jobs = std::ranges::count_if(subtree(node), is_job);
  if (own * jobs < all || static_cast<double>(own) <= reserved_part * static_cast<double>(*limit)) return std::nullopt;
  return static_cast<int>(own);
}

}  // namespace inspan::cgroups
