// Passes a job's output on as it comes, through retries and restarts of the server.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "client/client.h"
#include "protocol/logs/frame.h"

namespace inspan::cli {

// What `run`, `apply` and `wait` exit with when inspan could not run the job.
inline constexpr int kCouldNotRun = 125;

// It is 0 only for a run that is done.
int exit_code_of(const api::RunView& run);

// Whether it simply ended with its command, which has then had its own say.
bool is_plain_exit(const api::RunView& run);

// "NAME failed: why", for a run that did not simply succeed.
std::string outcome_text(const api::RunView& run);

class Follower {
 public:
  // An error from it ends the following.
  using Sink = std::function<Result<>(const logs::Frame&, int attempt)>;

  Follower(Client& client, api::RunView run, int job, int attempt, Sink sink);

  // What there is now of the one attempt.
  Result<> print_stored();

  // Until the run is over. It fails if a signal comes, and can then be called again to carry on.
  Result<> follow();

  const api::RunView& run() const { return run_; }

 private:
  struct Piece {
    bool empty = false;
    bool complete = false;
  };

  Result<Piece> pass_on(bool wait);
  Result<> refresh(std::optional<std::int64_t> after_version);
  void tell_changes();

  Client& client_;
  api::RunView run_;
  int job_;
  int attempt_;
  Sink sink_;
  std::optional<std::string> cursor_;
  std::vector<std::string> told_;
  os::Steady::time_point next_progress_;
};

// Gives the run once it has changed, or as it is when the server has held the call for as long as it will.
Result<api::RunView> wait_for_change(Client& client, const api::RunView& run);
Result<api::RunView> wait_until_over(Client& client, api::RunView run);

// Waits until the run is over, or until something that waiting may not cure holds it up.
Result<api::RunView> see_out(Client& client, api::RunView run);

// Gives an entry for each name, in order. One that means no run is reported, and is absent.
Result<std::vector<std::optional<api::RunView>>> look_up_each(Client& client, const std::vector<std::string>& names);

// Fails unless the run has a job of that number.
Result<> require_job(const api::RunView& run, int job);

}  // namespace inspan::cli
