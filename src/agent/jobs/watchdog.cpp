#include "agent/jobs/watchdog.h"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <string_view>
#include <utility>

#include "agent/attempt/processes.h"
#include "base/os/log.h"

namespace inspan::agent {
namespace {

// A process's state, by the letters of proc(5), and a counter that changes whenever the process runs.
struct Activity {
  char state = 'X';
  std::uint64_t context_switches = 0;
};

Activity activity_of(pid_t pid) {
  const std::string status = os::read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const auto value_of = [&](std::string_view label) {
    const std::size_t start = status.find(label);
    return start == std::string::npos ? std::string_view("X") : std::string_view(status).substr(start + label.size());
  };
  Activity activity{.state = value_of("\nState:\t").front()};
  for (const char* label : {"\nvoluntary_ctxt_switches:\t", "\nnonvoluntary_ctxt_switches:\t"}) {
    const std::string_view text = value_of(label);
    std::uint64_t count = 0;
    std::from_chars(text.data(), text.data() + text.size(), count);
    activity.context_switches += count;
  }
  return activity;
}

}  // namespace

std::vector<pid_t> live_processes(const Supervised& attempt) {
  std::vector<pid_t> below = attempt.supervisor > 0 ? attempt::descendants(attempt.supervisor) : std::vector<pid_t>();
  // A supervisor that is stuck leaves its children as zombies. A cgroup lists only processes that have a live thread.
  std::erase_if(
      below, [](pid_t pid) { return std::string_view("ZX").find(activity_of(pid).state) != std::string_view::npos; });
  return attempt::with_members(attempt::with_members(below, attempt.record.group), attempt.group);
}

void Watchdog::on_order(Want want) {
  if (want_ == Want::run) ordered_at_ = os::Steady::now();
  want_ = std::max(want_, want);
}

Watchdog::Findings Watchdog::look(const Facts& facts) {
  const Supervised& attempt = facts.attempt;
  const Moment now = os::Steady::now();
  const Activity activity = activity_of(attempt.supervisor);
  if (std::exchange(context_switches_, activity.context_switches) != activity.context_switches) moved_at_ = now;
  if (activity.state == 'T') {
    log::warn("the supervisor of attempt {} had been stopped, and is continued", to_text(attempt.key));
    ::kill(attempt.supervisor, SIGCONT);
  }
  if (attempt.progress.started_at) started_at_ = attempt.progress.started_at;
  if (facts.news.heard_start && !started_at_) started_at_ = os::now();

  // While its job runs, a supervisor wakes every second. At other times it may rightly sleep for long, as when it pulls
  // an image.
  const bool should_wake = facts.news.heard_start && !facts.news.heard_end;
  const bool is_held = activity.state == 'D' || activity.state == 't';
  const bool is_stuck = now - moved_at_ >= facts.timeout && (should_wake || is_held || facts.hung_disk);
  is_node_at_fault_ = is_stuck && started_at_ && (should_wake || activity.state == 't');
  Findings findings;
  if (facts.hung_disk) {
    findings.held_up = "its node is unhealthy: " + *facts.hung_disk;
  } else if (is_stuck) {
    findings.held_up = fmt::format("its supervisor (process {}) has been stuck for over {}", attempt.supervisor,
                                   to_text(facts.timeout));
  }
  if (!started_at_) {
    const bool ignores_order = want_ != Want::run && now - ordered_at_ >= facts.timeout;
    findings.give_up = ignores_order || (facts.heard_all && (is_stuck || facts.hung_disk));
    return findings;
  }
  if (!is_stuck) return findings;

  const std::vector<pid_t> processes = live_processes(attempt);
  if (!processes.empty()) {
    findings.cut_short = enforce(facts, processes);
    return findings;
  }
  // A supervisor that waits for a disk may yet save the job's outputs, so only a kill order abandons it.
  const bool is_ending = want_ != Want::run || interrupted_at_;
  findings.give_up = want_ == Want::kill || (is_ending && is_node_at_fault_ && !facts.hung_disk);
  return findings;
}

// Signals the job in place of its stuck supervisor. Returns the reason when this call has cut the job short.
std::optional<EndKind> Watchdog::enforce(const Facts& facts, const std::vector<pid_t>& processes) {
  const attempt::Oversight& limits = facts.attempt.record.oversight;
  const bool is_overdue = limits.max_duration && os::now() - *started_at_ >= *limits.max_duration;
  const bool must_end = want_ == Want::kill || (!facts.news.heard_end && (want_ == Want::stop || is_overdue));
  if (!must_end) return std::nullopt;
  const Moment now = os::Steady::now();
  const bool is_first = !interrupted_at_;
  if (is_first) interrupted_at_ = now;
  const bool grace_is_over =
      want_ == Want::kill || (limits.stop_duration && now - *interrupted_at_ >= *limits.stop_duration);
  if (grace_is_over) {
    for (const cgroups::Group& group : {facts.attempt.record.group, facts.attempt.group}) cgroups::kill_members(group);
  }
  if (grace_is_over || is_first) {
    for (const pid_t pid : processes) ::kill(pid, grace_is_over ? SIGKILL : SIGINT);
  }
  if (!is_first || facts.news.heard_end) return std::nullopt;
  return want_ == Want::run ? EndKind::max_duration : EndKind::stopped;
}

}  // namespace inspan::agent
