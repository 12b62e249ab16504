// Watches a supervisor through /proc. The watchdog continues a supervisor that has been stopped. If the supervisor is
// stuck, the watchdog holds its job to `max_duration` and to the server's orders.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/supervised.h"
#include "agent/jobs/supervisor_process.h"
#include "base/os/system.h"

namespace inspan::agent {

// Returns the job's processes that have not exited, without the supervisor. The call never blocks.
std::vector<pid_t> live_processes(const Supervised& attempt);

// The watchdog of one supervisor. `Supervisors` owns it, calls it on the event loop, and acts on its Decision.
class Watchdog {
 public:
  struct Facts {
    const Supervised& attempt;
    const NewsReader& news;
    bool heard_all = false;  // This agent started the supervisor, so it has missed none of its news.
    const std::optional<std::string>& hung_disk;
    Duration timeout{};
  };

  struct Findings {
    std::string held_up;  // The text for Progress::held_up.
    std::optional<EndKind> cut_short;  // The watchdog has just signalled the job's processes, for this reason.
    bool give_up = false;              // The supervisor is to be killed, and the attempt ended without it.
  };

  void on_order(Want want);
  Want want() const { return want_; }

  // Checks the supervisor, which must be alive. Call it about once a second.
  Findings look(const Facts& facts);

  // Returns whether the supervisor was found stuck while its job ran. Nothing that a job does can bring that about.
  bool is_node_at_fault() const { return is_node_at_fault_; }

 private:
  using Moment = os::Steady::time_point;

  std::optional<EndKind> enforce(const Facts& facts, const std::vector<pid_t>& processes);

  Want want_ = Want::run;
  Moment ordered_at_;
  std::uint64_t context_switches_ = 0;
  Moment moved_at_ = os::Steady::now();
  std::optional<Time> started_at_;
  std::optional<Moment> interrupted_at_;
  bool is_node_at_fault_ = false;
};

}  // namespace inspan::agent
