#include "agent/attempt/stop_plan.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>

namespace inspan::attempt {
namespace {

// A reader gets this long to finish with its input.
constexpr Duration kReadersGrace = std::chrono::milliseconds(500);
// With --tee, torchrun copies its ranks' output every 100 ms.
constexpr Duration kTorchrunsGrace = std::chrono::milliseconds(120);
constexpr Duration kMaxTimeToPause = std::chrono::milliseconds(200);

bool starts_commands(Role role) {
  return role == Role::shell || role == Role::launcher || role == Role::wrapper;
}

}  // namespace

std::vector<Delivery> StopPlan::next(const ProcessTable& table, os::Steady::time_point now) {
  add_newcomers(table);
  if (auto pauses = pause(table, now)) return std::move(*pauses);
  const bool has_programs = std::ranges::any_of(table, [&](const Process& process) {
    const Member& member = members_.at(key_of(process));
    return !process.wait_status && member.role == Role::program && !(member.is_deaf && has_main_ended_);
  });
  if (!has_programs && !programs_ended_at_) programs_ended_at_ = now;
  const std::vector<pid_t> awaiting = awaiting_processes(table);

  std::vector<Delivery> deliveries;
  for (const Process& process : table) {
    if (process.wait_status) continue;
    Member& member = members_.at(key_of(process));
    member.had_children |= std::ranges::count(table, process.pid, &Process::parent) > 0;
    if (member.is_settled) {
      if (has_main_ended_ && member.is_deaf && !std::exchange(member.had_sigterm, true))
        deliveries.push_back({process.pid, SIGTERM});
    } else if (is_due(process, member, std::ranges::count(awaiting, process.pid) > 0, now)) {
      member.is_settled = true;
      deliveries.push_back({process.pid, signal_for(process, member, table)});
      deliveries.push_back({process.pid, SIGCONT});
    } else if (process.state == 'T' && !starts_commands(member.role)) {
      deliveries.push_back({process.pid, SIGCONT});
    }
  }
  return deliveries;
}

// Returns the SIGSTOPs that are due, or nothing once every paused process has stopped. One that has not stopped yet
// would still reap its command, and `signal_for` needs to see how that has ended.
std::optional<std::vector<Delivery>> StopPlan::pause(const ProcessTable& table, os::Steady::time_point now) {
  std::vector<Delivery> deliveries;
  bool is_pending = false;
  for (const Process& process : table) {
    Member& member = members_.at(key_of(process));
    if (process.wait_status || member.is_settled) continue;
    if (!member.paused_at && must_pause(process, member)) {
      member.paused_at = now;
      deliveries.push_back({process.pid, SIGSTOP});
    }
    is_pending |= member.paused_at && process.state != 'T' && now - *member.paused_at < kMaxTimeToPause;
  }
  if (!is_pending && deliveries.empty()) return std::nullopt;
  return deliveries;
}

void StopPlan::add_newcomers(const ProcessTable& table) {
  const bool is_first_look = members_.empty();
  const std::vector<Role> roles = roles_of(table);
  for (std::size_t i = 0; i < table.size(); ++i) {
    const Process& process = table[i];
    if (members_.contains(key_of(process))) continue;
    // A command whose starter has not had the signal yet is no answer to it.
    const Process* parent = find_process(table, process.parent);
    const Member* starter = parent != nullptr ? &members_.at(key_of(*parent)) : nullptr;
    const bool is_answer = !is_first_look && roles[i] != Role::session &&
                           (starter == nullptr || starter->is_settled || !starts_commands(starter->role));
    const bool is_own_command = roles[i] == Role::program || starts_commands(roles[i]);
    const bool is_to_be_killed = kills_torchrun_ && is_torchrun(process);
    members_[key_of(process)] = {.role = is_to_be_killed ? Role::launcher : roles[i],
                                 .is_deaf = process.ignores(signal_) && (!is_answer || is_own_command),
                                 .is_settled = is_answer,
                                 .is_to_be_killed = is_to_be_killed};
  }
}

// Returns the processes that have a descendant which may still be saving, or running a script.
std::vector<pid_t> StopPlan::awaiting_processes(const ProcessTable& table) const {
  std::vector<pid_t> awaiting;
  for (std::size_t i = table.size(); i-- > 0;) {
    const Process& process = table[i];
    const Member& member = members_.at(key_of(process));
    const bool is_at_work =
        !process.wait_status && !member.is_deaf && (member.role == Role::program || starts_commands(member.role));
    if (is_at_work || std::ranges::count(awaiting, process.pid) > 0) awaiting.push_back(process.parent);
  }
  return awaiting;
}

bool StopPlan::must_pause(const Process& process, const Member& member) const {
  // A shell with job control would take a pause for Ctrl-Z, and one that reads its command's output must keep reading.
  if (at_once_ || process.has_terminal || process.wait_channel.find("pipe_read") != std::string::npos) return false;
  return member.role == Role::wrapper ||
         (member.role == Role::shell && !member.is_deaf && !shell_handles(process, signal_));
}

bool StopPlan::is_due(const Process& process, const Member& member, bool is_waiting, os::Steady::time_point now) const {
  switch (member.role) {
    case Role::program:
    case Role::session:
      return true;
    case Role::shell:
      return at_once_ || !is_waiting ||
             (!member.paused_at && (process.has_terminal || member.is_deaf || shell_handles(process, signal_)));
    case Role::launcher:
      if (member.is_to_be_killed)
        return !is_waiting && programs_ended_at_ && now - *programs_ended_at_ >= kTorchrunsGrace;
      return at_once_ || !is_waiting;
    case Role::wrapper:
      return at_once_ || !is_waiting || is_widened_;
    case Role::child:
      return at_once_ || programs_ended_at_ || is_widened_;
    case Role::helper:
      return at_once_ || programs_ended_at_;
    case Role::reader:
      return programs_ended_at_ && now - *programs_ended_at_ >= kReadersGrace;
    case Role::filter:
    case Role::ended:
      return false;
  }
  return false;
}

int StopPlan::signal_for(const Process& process, const Member& member, const ProcessTable& table) const {
  if (member.role == Role::session) return SIGINT;
  if (member.is_to_be_killed) return SIGKILL;
  if (signal_ != SIGINT || !member.paused_at || !member.had_children || process.program() != "bash") return signal_;
  // bash ends at SIGINT only if its command has died of that signal too. It does end at SIGTERM.
  bool has_command = false;
  for (const Process& child : table) {
    if (child.parent != process.pid) continue;
    if (!child.wait_status || !WIFSIGNALED(*child.wait_status) || WTERMSIG(*child.wait_status) != SIGINT)
      return SIGTERM;
    has_command = true;
  }
  return has_command ? SIGINT : SIGTERM;
}

}  // namespace inspan::attempt
