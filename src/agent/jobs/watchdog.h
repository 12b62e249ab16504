// Watches a supervisor through /proc. The watchdog continues a supervisor that has been stopped. If the supervisor is
// stuck, the watchdog holds its job to `max_duration` and to the server's orders.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/local_attempt.h"
#include "agent/attempt/stop_plan.h"
#include "agent/jobs/supervisor_process.h"
#include "base/os/system.h"

namespace inspan::agent {

// Returns the job's processes that have not exited, without the supervisor. The call never blocks.
std::vector<pid_t> live_processes(const LocalAttempt& attempt);

// The watchdog of one supervisor. `Supervisors` owns it, calls it on the event loop, and acts on its Decision.
class Watchdog {
 public:
  struct Inputs {
    const LocalAttempt& attempt;
    const NewsReader& news;
    bool has_all_news = false;  // This agent started the supervisor, so it has missed none of its news.
    const std::optional<std::string>& hung_disk;
    Duration timeout{};
  };

  struct Decision {
    std::string held_up;                // The text for Progress::held_up.
    std::optional<ExitKind> cut_short;  // The watchdog has just signalled the job's processes, for this reason.
    bool should_abandon = false;        // The supervisor is to be killed, and the attempt ended without it.
  };

  void on_order(DesiredState desired_state);
  DesiredState desired_state() const { return desired_state_; }

  // Checks the supervisor, which must be alive. Call it about once a second.
  Decision check(const Inputs& inputs);

  // Returns whether the supervisor was found stuck while its job ran. Nothing that a job does can bring that about.
  bool is_node_at_fault() const { return is_node_at_fault_; }

 private:
  using SteadyTime = os::Steady::time_point;

  std::optional<ExitKind> enforce(const Inputs& inputs, const std::vector<pid_t>& processes);

  DesiredState desired_state_ = DesiredState::run;
  SteadyTime ordered_at_;
  std::uint64_t context_switches_ = 0;
  SteadyTime last_active_at_ = os::Steady::now();
  std::optional<Time> started_at_;
  std::optional<SteadyTime> interrupted_at_;
  std::optional<attempt::StopPlan> stop_plan_;
  bool is_node_at_fault_ = false;
};

}  // namespace inspan::agent
