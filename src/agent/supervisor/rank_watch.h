// Follows the ranks that a launcher such as torchrun has started in a job. torchrun looks at its ranks only every five
// seconds, ends them all as soon as one has failed, and exits with 1 whatever they did.
#pragma once

#include <poll.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/process_table.h"
#include "agent/attempt/runtime.h"
#include "agent/supervisor/activity_meter.h"
#include "agent/supervisor/exit_watch.h"
#include "base/os/system.h"

namespace inspan::supervisor {

// The end of a rank that did not exit with 0.
struct RankFailure {
  attempt::RankId rank;
  int wait_status = 0;
  os::Steady::time_point at;
  bool is_final = false;  // The launcher is torchrun, and will not restart its ranks.

  int exit_code() const;
  std::string text() const;  // For example "rank 3 exited with code 1".
};

// The supervisor's poll loop drives this class.
class RankWatch {
 public:
  RankWatch(const attempt::Job& job, attempt::Runtime& runtime) : job_(job), runtime_(runtime) {}

  // Looks for new ranks. Call it about once a second.
  void discover();

  void add_poll_fds(std::vector<pollfd>& watched) const;

  // Notes the ranks that have ended, and returns whether the first failure is among them.
  bool check();

  // Keeps the launcher paused after a failure while other ranks may be saving, which they may if the job is stopping or
  // the failed rank exited with 75. `output` is the log's size.
  void protect_saving_ranks(bool is_stopping, Bytes output);

  // Returns the first failure since the launcher last started ranks, unless the job has long outlived that launcher.
  const std::optional<RankFailure>& first_failure() const { return first_failure_; }

 private:
  struct Rank {
    attempt::Process process;
    ExitWatch exit;
    bool has_ended = false;
  };

  bool others_may_be_saving(Bytes output);

  const attempt::Job& job_;
  attempt::Runtime& runtime_;
  std::vector<pid_t> known_pids_;
  bool is_settled_ = false;  // Two looks in a row have found the same processes.
  std::vector<Rank> ranks_;
  std::optional<RankFailure> first_failure_;
  pid_t launcher_ = 0;  // The parent of the rank that failed first.
  os::Steady::time_point launcher_seen_at_;
  bool is_launcher_paused_ = false;
  ActivityMeter meter_;
  os::Steady::time_point sampled_at_;
  os::Steady::time_point wrote_at_;
};

}  // namespace inspan::supervisor
