// `inspan logs` prints a job's output or the part of it that the server selects, and can follow it.
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <tuple>
#include <utility>

#include "base/json/text.h"
#include "base/json/time.h"
#include "base/os/digest.h"
#include "base/os/file.h"
#include "base/text/text.h"
#include "cli/commands.h"
#include "cli/commands/cluster/admin.h"
#include "cli/imports.h"
#include "client/follow.h"

namespace inspan::cli {
namespace {

constexpr std::string_view kAllJobs = "all";

struct LogsArgs : CommonArgs {
  std::string run;
  bool follow = false;
  std::optional<std::string> job;
  std::optional<int> attempt;
  std::optional<int> tail;
  std::optional<std::string> since;
  std::optional<std::string> grep;
  bool ignore_case = false;
  bool timestamps = false;
};

// Prints the lines that the server has selected.
class LinePrinter {
 public:
  LinePrinter(const LogsArgs& args, int jobs)
      : args_(args),
        job_width_(std::to_string(jobs - 1).size()),
        redraws_in_place_(term::is_terminal(STDOUT_FILENO) && !args.grep) {}

  // Returns whether the lines are printed just as the job wrote them, so that part of a line can be printed too.
  bool is_verbatim() const { return !args_.json && !args_.grep && !args_.timestamps && args_.job != kAllJobs; }

  void print_lines(const std::vector<api::LogLine>& lines, int attempt) {
    for (const api::LogLine& line : lines) args_.json ? add_record(line, attempt) : add_text(line);
    print(std::exchange(output_, {}));
  }

  // Keeps the last drawing of a progress bar from being overwritten by the shell's prompt.
  void finish() const {
    if (!is_verbatim() && last_byte_ == '\r') print("\n");
  }

 private:
  void add_record(const api::LogLine& line, int attempt) {
    output_ += json::compact({{"time", json::format_time(line.time)},
                              {"job", line.job},
                              {"attempt", attempt},
                              {"stream", line.stream},
                              {"text", line.text}});
    output_ += '\n';
  }

  void add_text(const api::LogLine& line) {
    const std::string bytes = line.base64 ? os::from_base64(*line.base64).value_or(line.text) : line.text;
    const bool is_note = line.stream == api::kNoteStream;
    if (bytes.empty()) return;
    if (is_verbatim()) {
      output_ += is_note && last_byte_ != '\n' ? "\n" + bytes : bytes;
    } else if (is_note && args_.grep) {
      // Standard output has only the matches.
      print(std::exchange(output_, {}));
      std::ignore = os::write_all(STDERR_FILENO, "standard error", prefix_of(line) + bytes);
      return;
    } else if (bytes == "\r") {
      return;
    } else {
      constexpr std::string_view kEraseLine = "\x1b[K";
      if (last_byte_ == '\r') output_ += kEraseLine;
      output_.append(prefix_of(line)).append(bytes);
      if (output_.back() == '\r' && !redraws_in_place_) output_.pop_back();
      if (!bytes.ends_with('\n') && !(bytes.ends_with('\r') && redraws_in_place_)) output_ += '\n';
    }
    last_byte_ = output_.back();
  }

  std::string prefix_of(const api::LogLine& line) const {
    return (args_.timestamps ? json::format_time(line.time) + " " : "") +
           (args_.job == kAllJobs ? fmt::format("[{:>{}}] ", line.job, job_width_) : "");
  }

  const LogsArgs& args_;
  std::size_t job_width_;
  bool redraws_in_place_;
  std::string output_;
  char last_byte_ = '\n';
};

// Returns the query that the flags ask for. Its job is 0 unless the user has named one.
Result<api::LogQuery> log_query_of(const LogsArgs& args) {
  api::LogQuery query{
      .all_jobs = args.job == kAllJobs, .grep = args.grep, .ignore_case = args.ignore_case, .tail = args.tail};
  if (args.ignore_case && !args.grep) return fail(ErrorKind::invalid, "--ignore-case needs --grep");
  if (args.since) {
    INSPAN_TRY(since, parse_time_flag("--since", *args.since));
    query.since = since;
  }
  if (args.job && !query.all_jobs) {
    const std::string_view text = *args.job;
    const auto [end, failure] = std::from_chars(text.begin(), text.end(), query.job);
    if (failure != std::errc() || end != text.end() || query.job < 0)
      return fail(ErrorKind::invalid, "--job: {} is neither a job's number nor `all`", shown(text));
  }
  return query;
}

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
  INSPAN_TRY(query, log_query_of(args));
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
  if (!args.job) query.job = default_job(run, args.attempt);
  INSPAN_TRY(attempt, args.attempt ? Result<int>(*args.attempt) : default_attempt(run, query.job));
  // The server says what is wrong with a job of an earlier attempt.
  if (args.attempt >= run.jobs.front().attempts) INSPAN_CHECK(client::require_job(run, query.job));
  if (attempt == 0 && !args.follow && !args.attempt) {
    note(fmt::format("{} has not started{}", run.name, run.reason ? ": " + *run.reason : ""));
    return 0;
  }
  const int first_attempt = args.attempt.value_or(std::max(attempt, 1));
  LinePrinter printer(args, run.job_count);
  query.partial = printer.is_verbatim();
  const auto print_frame = [](const logs::Frame& frame, int /*unused*/) {
    print(frame.bytes);
    return Result<>();
  };
  client::LogFollower follower =
      printer.is_verbatim() && !query.tail && !query.since
          ? client::LogFollower(*client, std::move(run), query.job, first_attempt, print_frame)
          : client::LogFollower(*client, std::move(run), query, first_attempt,
                                std::bind_front(&LinePrinter::print_lines, &printer));
  const Result<> printed = args.follow ? follower.follow() : follower.print_stored();
  printer.finish();
  return printed.map([] { return 0; });
}

}  // namespace

flags::Command logs_command() {
  const auto args = std::make_shared<LogsArgs>();
  return with_common_flags(
      {.name = "logs",
       .summary = "Print what a job wrote to stdout and stderr",
       .examples = "With --json, each line of output is a JSON line with its time, job and stream.\n\nExamples:\n"
                   "  inspan logs train -f --tail 20\n  inspan logs train --job all --grep NCCL --since 1h -t",
       .options = {run_argument(args->run),
                   {"-f,--follow", &args->follow, "", "Keep printing until the run is over"},
                   {"--job", &args->job, "N|all",
                    "Which job, or all merged by time (default: the first to fail, or else 0)"},
                   {"--attempt", &args->attempt, "N", "Which attempt, from 1 (default: the latest)"},
                   {"--tail", &args->tail, "N", "Only the last N lines of each job, or with --grep the last N matches"},
                   {"--since", &args->since, "WHEN", "Start at an age (2h), a date (2026-01-31) or an RFC 3339 time"},
                   {"--grep", &args->grep, "TEXT", "Only the lines that contain this literal text"},
                   {"-i,--ignore-case", &args->ignore_case, "", "With --grep, ignore the case of ASCII letters"},
                   {"-t,--timestamps", &args->timestamps, "",
                    "Begin each line with the time at which it was written"}}},
      args, print_logs);
}

}  // namespace inspan::cli
