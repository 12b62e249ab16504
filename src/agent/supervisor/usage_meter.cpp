#include "agent/supervisor/usage_meter.h"

#include <sys/resource.h>

#include <algorithm>

#include "agent/attempt/job_environment.h"
#include "agent/cgroups/pids.h"
#include "base/os/system.h"

namespace inspan::supervisor {

bool UsageMeter::check() {
  // A container's cgroup disappears with its first process, and then the last reading stands.
  const cgroups::Usage usage = cgroups::usage(group_);
  if (usage.cpu_time || usage.working_set) last_ = usage;
  if (!usage.working_set) return false;
  peak_ = std::max(peak_, *last_.working_set);
  if (const bool above = *last_.working_set > job_.limits.reserved_memory; above != above_reservation_) {
    above_reservation_ = above;
    for (const pid_t pid : cgroups::members(group_))
      attempt::set_oom_score_adj(pid, attempt::oom_score_adj(job_, above));
  }
  return last_.oom_kills > 0;
}

bool UsageMeter::exhausts_node_processes() {
  const double reserved_part =
      static_cast<double>(job_.limits.reserved_memory.value) / static_cast<double>(job_.node_memory.value);
  if (!excess_processes_ && job_.enforcement.processes)
    excess_processes_ = cgroups::excess_processes(group_, reserved_part);
  return excess_processes_.has_value();
}

void UsageMeter::report_process_limit(ExitStatus& ending, std::vector<std::string>& notices) const {
  if (excess_processes_ && ending.kind == ExitKind::exited && ending.exit_code != 0) {
    ending.detail =
        fmt::format("too many processes: the node ran out, and it had {} processes and threads", *excess_processes_);
    return;
  }
  const int limit = job_.limits.process_limit.value_or(0);
  const std::optional<cgroups::RefusedBy> refused = cgroups::refused_processes(group_, limit);
  if (!refused) return;
  const std::string cause = *refused == cgroups::RefusedBy::job_limit
                                ? fmt::format("it reached its limit of {} processes and threads", limit)
                                : "the node's jobs together reached their limit on processes and threads";
  if (ending.kind != ExitKind::exited || ending.exit_code == 0) return notices.push_back(cause);
  if (ending.detail.empty()) ending.detail = fmt::format("exited with code {}", ending.exit_code.value_or(-1));
  ending.detail += " after " + cause;
}

Sample UsageMeter::total(Duration lifetime, std::optional<Bytes> largest_process) {
  using std::chrono::microseconds;
  using std::chrono::seconds;
  rusage children{};
  ::getrusage(RUSAGE_CHILDREN, &children);
  const auto in_micros = [](timeval time) { return seconds(time.tv_sec) + microseconds(time.tv_usec); };
  const microseconds cpu_time = last_.cpu_time.value_or(in_micros(children.ru_utime) + in_micros(children.ru_stime));

  // The real peak may lie between two readings. The largest process overstates it by the files that it mapped, and the
  // cgroup's high-water mark overstates it by page cache that may since have gone. The lesser of the two is used.
  if (last_.peak_charged && last_.oom_kills > 0) {
    peak_ = std::max(peak_, *last_.peak_charged);
  } else if (last_.peak_charged) {
    peak_ = std::max(peak_, std::min(largest_process.value_or(*last_.peak_charged),
                                     *last_.peak_charged - last_.page_cache.value_or(Bytes{})));
  } else if (last_.oom_kills > 0 || lifetime < seconds(2)) {
    peak_ = std::max(peak_, largest_process.value_or(Bytes{}));
  }
  peak_ = std::min(peak_, job_.enforcement.memory ? job_.limits.memory_limit.value_or(peak_) : peak_);

  Sample sample{
      .time = os::now(), .span = lifetime, .cpu = constant_over(cpu_time.count() / lifetime.count(), lifetime)};
  if (peak_.value > 0) sample.memory = constant_over(peak_.value, lifetime);
  return sample;
}

}  // namespace inspan::supervisor
