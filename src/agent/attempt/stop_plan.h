// Decides which process of a stopping job gets which signal, and when. It sends nothing itself, and reads no clock.
//
// The stop signal goes out in waves, by the roles of process_roles.h, and to each process at most once:
//   - Programs, and shells that handle the signal, get it at once. Session helpers get SIGINT.
//   - Other shells and wrappers are paused with SIGSTOP, so that they neither go on to their next command nor kill the
//     current one. They and the launchers get the signal when the programs below them have ended.
//   - Children and helpers get it when no program is left, and readers half a second later. Filters never do.
//   - A process that starts in answer to the signal, such as a trap's command, is part of the saving and gets none.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "agent/attempt/process_roles.h"
#include "agent/attempt/process_table.h"
#include "base/os/system.h"

namespace inspan::attempt {

struct Delivery {
  pid_t pid = 0;
  int signal = 0;

  friend bool operator==(const Delivery&, const Delivery&) = default;
};

// The signals of one stop of one job.
class StopPlan {
 public:
  // With `at_once` there are no waves, and only readers and filters are spared. That suits a job with nothing to save.
  StopPlan(int signal, bool at_once) : signal_(signal), at_once_(at_once) {}

  // Returns the signals that are due, in the order in which to send them. Call it until the job has ended.
  std::vector<Delivery> next(const ProcessTable& table, os::Steady::time_point now);

  // Gives up waiting for programs that show no sign of saving: their children and wrappers get the signal too.
  void widen() { is_widened_ = true; }

  // Has torchrun killed once its ranks have ended. It has nothing to save, takes half a second to exit, and would bury
  // a rank's error under a traceback of its own.
  void kill_torchrun() { kills_torchrun_ = true; }

  // Notes that the job's first process has ended. A shell starts background commands with SIGINT ignored, so they would
  // sit out the whole grace period. From now on, a process that ignored the signal gets SIGTERM.
  void on_main_process_ended() { has_main_ended_ = true; }

 private:
  using Key = std::pair<pid_t, std::uint64_t>;
  struct Member {
    Role role = Role::program;
    bool is_deaf = false;     // The process ignored the signal from the start, and not only while it was saving.
    bool is_settled = false;  // The process has had the signal, or is never to get it.
    std::optional<os::Steady::time_point> paused_at;
    bool had_children = false;
    bool had_sigterm = false;
    bool is_to_be_killed = false;
  };

  static Key key_of(const Process& process) { return {process.pid, process.started}; }
  void add_newcomers(const ProcessTable& table);
  std::vector<pid_t> awaiting_processes(const ProcessTable& table) const;
  bool must_pause(const Process& process, const Member& member) const;
  std::optional<std::vector<Delivery>> pause(const ProcessTable& table, os::Steady::time_point now);
  bool is_due(const Process& process, const Member& member, bool is_waiting, os::Steady::time_point now) const;
  int signal_for(const Process& process, const Member& member, const ProcessTable& table) const;

  int signal_;
  bool at_once_;
  bool is_widened_ = false;
  bool kills_torchrun_ = false;
  bool has_main_ended_ = false;
  std::map<Key, Member> members_;
  std::optional<os::Steady::time_point> programs_ended_at_;
};

}  // namespace inspan::attempt
