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

std::vector<pid_t> live_processes(const LocalAttempt& attempt) {
  std::vector<pid_t> below = attempt.supervisor > 0 ? attempt::descendants(attempt.supervisor) : std::vector<pid_t>();
  // A supervisor that is stuck leaves its children as zombies. A cgroup lists only processes that have a live thread.
  std::erase_if(
      below, [](pid_t pid) { return std::string_view("ZX").find(activity_of(pid).state) != std::string_view::npos; });
  return attempt::with_cgroup_members(attempt::with_cgroup_members(below, attempt.record.group), attempt.group);
}

void Watchdog::on_order(DesiredState desired_state) {
  if (desired_state_ == DesiredState::run) ordered_at_ = os::Steady::now();
  desired_state_ = std::max(desired_state_, desired_state);
}

Watchdog::Decision Watchdog::check(const Inputs& inputs) {
  const LocalAttempt& attempt = inputs.attempt;
  const SteadyTime now = os::Steady::now();
  const Activity activity = activity_of(attempt.supervisor);
  if (std::exchange(context_switches_, activity.context_switches) != activity.context_switches) last_active_at_ = now;
  if (activity.state == 'T') {
    log::warn("the supervisor of attempt {} had been stopped, and is continued", to_text(attempt.key));
    ::kill(attempt.supervisor, SIGCONT);
  }
  if (attempt.progress.started_at) started_at_ = attempt.progress.started_at;
  if (inputs.news.job_started && !started_at_) started_at_ = os::now();

  // While its job runs, a supervisor wakes every second. At other times it may rightly sleep for long, as when it pulls
  // an image.
  const bool should_wake = inputs.news.job_started && !inputs.news.job_ended;
  const bool is_held = activity.state == 'D' || activity.state == 't';
  const bool is_stuck = now - last_active_at_ >= inputs.timeout && (should_wake || is_held || inputs.hung_disk);
  is_node_at_fault_ = is_stuck && started_at_ && (should_wake || activity.state == 't');
  Decision decision;
  if (inputs.hung_disk) {
    decision.held_up = "its node is unhealthy: " + *inputs.hung_disk;
  } else if (is_stuck) {
    decision.held_up = fmt::format("its supervisor (process {}) has been stuck for over {}", attempt.supervisor,
                                   to_text(inputs.timeout));
  }
  if (!started_at_) {
    const bool ignores_order = desired_state_ != DesiredState::run && now - ordered_at_ >= inputs.timeout;
    decision.should_abandon = ignores_order || (inputs.has_all_news && (is_stuck || inputs.hung_disk));
    return decision;
  }
  if (!is_stuck) return decision;

  const std::vector<pid_t> processes = live_processes(attempt);
  if (!processes.empty()) {
    decision.cut_short = enforce(inputs, processes);
    return decision;
  }
  // A supervisor that waits for a disk may yet save the job's outputs, so only a kill order abandons it.
  const bool is_ending = desired_state_ != DesiredState::run || interrupted_at_;
  decision.should_abandon =
      desired_state_ == DesiredState::kill || (is_ending && is_node_at_fault_ && !inputs.hung_disk);
  return decision;
}

// Signals the job in place of its stuck supervisor. Returns the reason when this call has cut the job short.
std::optional<ExitKind> Watchdog::enforce(const Inputs& inputs, const std::vector<pid_t>& processes) {
  const attempt::OwnerAndTimeLimits& limits = inputs.attempt.record.oversight;
  const bool is_overdue = limits.max_duration && os::now() - *started_at_ >= *limits.max_duration;
  const bool must_end = desired_state_ == DesiredState::kill ||
                        (!inputs.news.job_ended && (desired_state_ == DesiredState::stop || is_overdue));
  if (!must_end) return std::nullopt;
  const SteadyTime now = os::Steady::now();
  const bool is_first = !interrupted_at_;
  if (is_first) interrupted_at_ = now;
  const bool grace_is_over =
      desired_state_ == DesiredState::kill || (limits.stop_duration && now - *interrupted_at_ >= *limits.stop_duration);
  if (grace_is_over) {
    for (const cgroups::Group& group : {inputs.attempt.record.group, inputs.attempt.group})
      cgroups::kill_members(group);
    for (const pid_t pid : processes) ::kill(pid, SIGKILL);
  } else {
    if (!stop_plan_) stop_plan_.emplace(attempt::stop_signal_number(limits.stop_signal), false);
    const attempt::ProcessTable table = attempt::read_processes(processes, attempt::Detail::open_files);
    for (const attempt::Delivery& delivery : stop_plan_->next(table, now)) ::kill(delivery.pid, delivery.signal);
  }
  if (!is_first || inputs.news.job_ended) return std::nullopt;
  return desired_state_ == DesiredState::run ? ExitKind::max_duration : ExitKind::stopped;
}

}  // namespace inspan::agent
