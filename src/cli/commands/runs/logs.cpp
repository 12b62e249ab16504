// `inspan logs` prints a job's output, and can follow it.
#include <algorithm>
#include <array>
#include <map>

#include <boost/nowide/convert.hpp>

#include "base/json/text.h"
#include "base/json/time.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "client/follow.h"

namespace inspan::cli {
namespace {

struct LogsArgs : CommonArgs {
  std::string run;
  bool follow = false;
  std::optional<int> job;
  std::optional<int> attempt;
};

// Prints log frames as JSON Lines. JSON holds only UTF-8, and a frame can end in the middle of a character, so an
// incomplete character is kept for the next frame.
class JsonLines {
 public:
  void add(const logs::Frame& frame, int attempt) {
    std::string& bytes = unfinished_[frame.source];
    bytes += frame.bytes;
    namespace utf = boost::nowide::utf;
    auto end = bytes.begin();
    for (auto next = end; next != bytes.end() && utf::utf_traits<char>::decode(next, bytes.end()) != utf::incomplete;)
      end = next;
    const std::string text = boost::nowide::narrow(boost::nowide::widen(std::string(bytes.begin(), end)));
    bytes.erase(bytes.begin(), end);
    constexpr std::array kSources{"", "stdout", "stderr", "inspan"};
    print(json::compact({{"time", json::format_time(frame.time)},
                         {"attempt", attempt},
                         {"stream", kSources.at(static_cast<std::size_t>(frame.source))},
                         {"text", text}}) +
          "\n");
  }

 private:
  std::map<logs::Source, std::string> unfinished_;
};

// Returns the job to show when the user names none: the first cause of the attempt's failure, or else job 0.
int default_job(const api::RunView& run, std::optional<int> attempt) {
  std::optional<int> failed = run.failed_job;
  if (attempt && attempt != run.jobs.front().attempts) {
    const auto earlier = std::ranges::find(run.attempts, *attempt, &api::AttemptView::attempt);
    failed = earlier == run.attempts.end() ? std::nullopt : earlier->failed_job;
  }
  if (failed) note(fmt::format("showing job {}, which was the first to fail; --job shows another", *failed));
  return failed.value_or(0);
}

// Returns the latest attempt that has the job, which is an earlier one if a run with a range of nodes has shrunk.
Result<int> default_attempt(const api::RunView& run, int job) {
  const Result<> is_in_latest = client::require_job(run, job);
  if (is_in_latest) {
    const int latest = run.jobs[job].attempts;
    if (latest > 1) note(fmt::format("this is attempt {}; --attempt shows an earlier one", latest));
    return latest;
  }
  const auto last = std::find_if(run.attempts.rbegin(), run.attempts.rend(),
                                 [&](const api::AttemptView& attempt) { return job < attempt.nodes; });
  if (last == run.attempts.rend()) return fail(is_in_latest.error());
  note(fmt::format("this is attempt {}, the last that had a job {}", last->attempt, job));
  return last->attempt;
}

Result<int> print_logs(const LogsArgs& args) {
  INSPAN_TRY(client, Client::open(args.project));
  INSPAN_TRY(run, client->call(api::kShowRun, {.run = args.run}));
  if (run.latest_element) {
    note(fmt::format("showing {}, the latest run; `inspan ps -a --of {}` lists the others", *run.latest_element,
                     run.name));
    LogsArgs child = args;
    child.run = to_text(run.id) + run.latest_element->substr(run.name.size());
    return print_logs(child);
  }
  if (run.user == kPodUser) return fail(ErrorKind::conflict, "{} is a pod; use kubectl logs", run.name);
  const int job = args.job ? *args.job : default_job(run, args.attempt);
  INSPAN_TRY(attempt, args.attempt ? Result<int>(*args.attempt) : default_attempt(run, job));
  // The server says what is wrong with a job of an earlier attempt.
  if (args.attempt >= run.jobs.front().attempts) INSPAN_CHECK(client::require_job(run, job));
  if (attempt == 0 && !args.follow && !args.attempt) {
    note(fmt::format("{} has not started{}", run.name, run.reason ? ": " + *run.reason : ""));
    return 0;
  }
  JsonLines lines;
  client::LogFollower follower(*client, std::move(run), job, args.attempt.value_or(std::max(attempt, 1)),
                               [&](const logs::Frame& frame, int number) {
                                 args.json ? lines.add(frame, number) : print(frame.bytes);
                                 return Result<>();
                               });
  return (args.follow ? follower.follow() : follower.print_stored()).map([] { return 0; });
}

}  // namespace

flags::Command logs_command() {
  const auto args = std::make_shared<LogsArgs>();
  return with_common_flags(
      {.name = "logs",
       .summary = "Print what a job wrote to stdout and stderr",
       .examples = "With --json, each piece of output is a JSON line with its time and stream.\n\nExample:\n  inspan "
                   "logs train -f",
       .options = {run_argument(args->run),
                   {"-f,--follow", &args->follow, "", "Keep printing until the run is over"},
                   {"--job", &args->job, "N", "Which of the run's jobs (default: the first to fail, or else 0)"},
                   {"--attempt", &args->attempt, "N", "Which attempt, from 1 (default: the latest)"}}},
      args, print_logs);
}

}  // namespace inspan::cli
