// Follows a run: streams a job's output and waits for the run's end, through retries and restarts of the server.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/system.h"
#include "client/client.h"
#include "protocol/api/logs.h"
#include "protocol/logs/frame.h"

namespace inspan::client {

// The exit code of `run`, `apply` and `wait` when inspan could not run the job.
inline constexpr int kCouldNotRun = 125;

// Returns the exit code that stands for a finished run. It is 0 only for a run that is done.
int exit_code_of(const api::RunView& run);

// Returns whether the run simply ended with its command, in which case inspan has nothing to add to the output.
bool is_plain_exit(const api::RunView& run);

// Returns a text such as "NAME failed: why".
std::string outcome_text(const api::RunView& run);

// Reads a log from the server, and passes its frames or a query's lines to a sink. While it follows, it goes on from
// each attempt to the next, and prints the run's notices and changes on standard error.
class LogFollower {
 public:
  // An error from the sink ends the following.
  using Sink = std::function<Result<>(const logs::Frame&, int attempt)>;
  using LineSink = std::function<void(const std::vector<api::LogLine>&, int attempt)>;

  LogFollower(Client& client, api::RunView run, int job, int attempt, Sink sink);

  // Reads the lines that the query selects. Its tail applies only to the first attempt that is read.
  LogFollower(Client& client, api::RunView run, api::LogQuery query, int attempt, LineSink sink);

  // Passes on what the server has now of the one attempt, without waiting. With `tail`, it starts about so many bytes
  // before the end.
  Result<> print_stored(std::optional<Bytes> tail = std::nullopt);

  // Passes on output until the run is over. It fails if a signal comes, and can then be called again to carry on.
  Result<> follow();

  const api::RunView& run() const { return run_; }

 private:
  struct Piece {
    bool caught_up = false;
    bool complete = false;
  };

  Result<Piece> read_next_piece(bool wait, std::optional<Bytes> tail = std::nullopt);
  Result<Piece> read_next_lines(bool wait);
  Result<bool> follow_attempt();
  Result<> refresh(std::optional<std::int64_t> after_version);
  void report_changes();

  Client& client_;
  api::RunView run_;
  int job_;
  int attempt_;
  Sink sink_;
  api::LogQuery query_;
  LineSink line_sink_;
  std::optional<std::string> cursor_;
  std::vector<std::string> reported_;
  os::Steady::time_point next_progress_;
};

// For a gang that has failed, prints on standard error the last lines of the job that was the first cause, unless that
// is the job whose output has just been followed.
void print_first_cause(Client& client, const api::RunView& run, int followed_job);

// Long-polls for the run. Returns it once it has changed, or unchanged when the poll times out.
Result<api::RunView> wait_for_change(Client& client, const api::RunView& run);
Result<api::RunView> wait_until_over(Client& client, api::RunView run);

// Waits until the run is over, or until it has been stuck (RunView::held_up) for a whole long poll.
Result<api::RunView> wait_until_over_or_stuck(Client& client, api::RunView run);

// Returns an entry for each name, in order. A name that means no run is reported on standard error, and has an empty
// entry.
Result<std::vector<std::optional<api::RunView>>> look_up_each(Client& client, const std::vector<std::string>& names);

// Fails unless the run has a job of that number.
Result<> require_job(const api::RunView& run, int job);

}  // namespace inspan::client
