#include "client/follow.h"

#include <unistd.h>

#include <algorithm>
#include <string_view>

#include "base/os/file.h"
#include "base/text/text.h"
#include "term/terminal.h"

namespace inspan::client {
namespace {

Result<api::RunView> fetch(Client& client, RunId id, std::optional<std::int64_t> after_version) {
  return client.call(api::kShowRun, {.run = to_text(id), .after_version = after_version}, {}, kLongPoll);
}

std::string_view last_lines(std::string_view text, int count) {
  std::size_t line_end = text.size() - (text.ends_with('\n') ? 1 : 0);
  for (; count > 0; --count) {
    line_end = text.substr(0, line_end).rfind('\n');
    if (line_end == std::string_view::npos) return text;
  }
  return text.substr(line_end + 1);
}

}  // namespace

int exit_code_of(const api::RunView& run) {
  if (run.status == Status::done) return 0;
  return run.exit_code.value_or(0) == 0 ? kCouldNotRun : *run.exit_code;
}

bool is_plain_exit(const api::RunView& run) {
  return run.status == Status::done || run.reason == fmt::format("exited with code {}", exit_code_of(run));
}

std::string outcome_text(const api::RunView& run) {
  return fmt::format("{} {}{}", run.name, name_of(run.status), run.reason ? ": " + *run.reason : "");
}

Result<> require_job(const api::RunView& run, int job) {
  if (job < std::ssize(run.jobs)) return {};
  return fail(ErrorKind::not_found, "{} has {}, numbered from 0", run.name, counted(std::ssize(run.jobs), "job"));
}

void print_first_cause(Client& client, const api::RunView& run, int followed_job) {
  // A launcher such as torchrun prints some thirty lines of its own after the traceback of the rank that failed.
  constexpr int kLinesShown = 60;
  constexpr Bytes kMaxShown = kKilobyte * 16;
  if (run.status != Status::failed || run.jobs.size() == 1) return;
  const int job = run.failed_job.value_or(followed_job);
  if (job == followed_job || job >= std::ssize(run.jobs)) {
    return term::note(
        fmt::format("that was job {}'s output; `inspan logs {} --job N` shows another job's", followed_job, run.name));
  }
  std::string text;
  LogFollower reader(client, run, job, run.jobs[job].attempts, [&](const logs::Frame& frame, int /*unused*/) {
    text += frame.bytes;
    return Result<>();
  });
  const Result<> fetched = reader.print_stored(kMaxShown);
  const std::string cause =
      fmt::format("that was job {}'s output, but job {} was the first to fail", followed_job, job);
  if (!fetched) return term::note(fmt::format("{}; `inspan logs {}` shows its output", cause, run.name));
  if (text.empty()) return term::note(cause + ", and wrote nothing");
  if (!text.ends_with('\n')) text += '\n';
  term::note(cause + ", and its output ends:");
  if (os::write_all(STDERR_FILENO, "the job's output", last_lines(text, kLinesShown)))
    term::note(fmt::format("`inspan logs {}` has all of job {}'s output", run.name, job));
}

Result<api::RunView> wait_for_change(Client& client, const api::RunView& run) {
  return fetch(client, run.id, run.version);
}

Result<api::RunView> wait_until_over(Client& client, api::RunView run) {
  while (!is_final(run.status)) {
    INSPAN_TRY(changed, wait_for_change(client, run));
    run = std::move(changed);
  }
  return run;
}

Result<api::RunView> wait_until_over_or_stuck(Client& client, api::RunView run) {
  while (!is_final(run.status)) {
    INSPAN_TRY(changed, wait_for_change(client, run));
    const bool stuck = changed.version == run.version && changed.held_up;
    run = std::move(changed);
    if (stuck) break;
  }
  return run;
}

Result<std::vector<std::optional<api::RunView>>> look_up_each(Client& client, const std::vector<std::string>& names) {
  std::vector<std::optional<api::RunView>> runs(names.size());
  for (std::size_t index = 0; index < names.size(); ++index) {
    Result<api::RunView> run = client.call(api::kShowRun, {.run = names[index]});
    if (run) {
      runs[index] = std::move(*run);
    } else if (run.error().kind == ErrorKind::unavailable || run.error().kind == ErrorKind::unauthorized ||
               run.error().kind == ErrorKind::forbidden) {
      // Every other name would fail in the same way.
      return fail(run.error());
    } else {
      term::note(run.error().message);
    }
  }
  return runs;
}

LogFollower::LogFollower(Client& client, api::RunView run, int job, int attempt, Sink sink)
    : client_(client), run_(std::move(run)), job_(job), attempt_(attempt), sink_(std::move(sink)) {}

LogFollower::LogFollower(Client& client, api::RunView run, api::LogQuery query, int attempt, LineSink sink)
    : client_(client),
      run_(std::move(run)),
      job_(query.job),
      attempt_(attempt),
      query_(std::move(query)),
      line_sink_(std::move(sink)) {}

Result<> LogFollower::refresh(std::optional<std::int64_t> after_version) {
  INSPAN_TRY(changed, fetch(client_, run_.id, after_version));
  run_ = std::move(changed);
  report_changes();
  return {};
}

void LogFollower::report_changes() {
  // An attempt of a run with a range of nodes may lack the job.
  const api::JobView job =
      job_ < std::ssize(run_.jobs) ? run_.jobs[job_] : api::JobView{.attempts = run_.jobs.front().attempts};
  const auto report_once = [&](const std::string& subject, const std::string& message) {
    const std::string key = fmt::format("{} {}", job.attempts, subject);
    if (std::ranges::find(reported_, key) != reported_.end()) return;
    reported_.push_back(key);
    term::note(message);
  };
  for (const std::string& notice : job.notices) report_once(notice, notice);
  if (job.save_problem) report_once(*job.save_problem, "its latest files are not saved: " + *job.save_problem);
  if (run_.warning) report_once(*run_.warning, fmt::format("{}: {}", run_.name, *run_.warning));
  // A line is printed for each step of the job's preparation, and every few seconds for the progress of a pull.
  if (job.preparing && (job.status == Status::pulling || term::is_terminal(STDERR_FILENO)) &&
      os::Steady::now() >= next_progress_) {
    report_once(*job.preparing, *job.preparing);
    next_progress_ = os::Steady::now() + std::chrono::seconds(term::is_terminal(STDERR_FILENO) ? 2 : 15);
  }
  if (run_.status == Status::pending && run_.reason && !run_.elements)
    report_once("waits", fmt::format("{} is waiting: {}", run_.name, *run_.reason));
  if (!is_final(job.status) && job.status != Status::unknown && job.reason) report_once(*job.reason, *job.reason);
}

Result<LogFollower::Piece> LogFollower::read_next_lines(bool wait) {
  // Each round reads the log of every job, so a run with many is not asked again for every write of one of them.
  constexpr Duration kPauseBetweenRounds{100};
  query_.attempt = attempt_;
  query_.cursor = cursor_;
  query_.follow = wait;
  query_.after_version = wait ? std::optional(run_.version) : std::nullopt;
  INSPAN_TRY(page,
             client_.call(api::kLogLines, {.run = to_text(run_.id)}, query_, wait ? kLongPoll : RequestOptions()));
  if (wait && page.version != run_.version) INSPAN_CHECK(refresh(std::nullopt));
  cursor_ = page.cursor;
  line_sink_(page.lines, attempt_);
  if (query_.all_jobs && !page.more && !page.complete) client_.sleep(kPauseBetweenRounds);
  return Piece{!page.more, page.complete};
}

Result<LogFollower::Piece> LogFollower::read_next_piece(bool wait, std::optional<Bytes> tail) {
  if (line_sink_) return read_next_lines(wait);
  INSPAN_TRY(response, client_.call(api::kLogs,
                                    {.run = to_text(run_.id),
                                     .job = job_,
                                     .attempt = attempt_,
                                     .cursor = cursor_,
                                     .after_version = wait ? std::optional(run_.version) : std::nullopt,
                                     .format = api::LogFormat::frames,
                                     .tail = tail},
                                    {}, wait ? kLongPoll : RequestOptions()));
  if (wait && net::header(response.headers, api::kVersionHeader) != std::to_string(run_.version)) {
    INSPAN_CHECK(refresh(std::nullopt));
  }
  cursor_ = net::header(response.headers, api::kCursorHeader);
  std::string_view frames = response.body;
  while (const auto frame = logs::take_frame(frames)) INSPAN_CHECK(sink_(*frame, attempt_));
  return Piece{response.body.empty(), net::header(response.headers, api::kCompleteHeader) == "true"};
}

Result<> LogFollower::print_stored(std::optional<Bytes> tail) {
  while (true) {
    INSPAN_TRY(piece, read_next_piece(false, tail));
    if (piece.caught_up || piece.complete) return {};
  }
}

// Passes on the attempt's next piece of output. Returns whether the attempt has no more.
Result<bool> LogFollower::follow_attempt() {
  const Result<Piece> piece = read_next_piece(true);
  if (piece) return piece->complete;
  if (piece.error().kind != ErrorKind::not_found || job_ == 0 || cursor_) return fail(piece.error());
  // If the run is still there, then it is the job that this attempt lacks. A later attempt may have the job again.
  INSPAN_CHECK(refresh(std::nullopt));
  term::note(piece.error().message);
  return true;
}

Result<> LogFollower::follow() {
  report_changes();
  while (true) {
    if (attempt_ <= run_.jobs.front().attempts) {
      INSPAN_TRY(is_complete, follow_attempt());
      if (!is_complete) continue;
      ++attempt_;
      cursor_.reset();
      query_.tail.reset();
    } else if (is_final(run_.status)) {
      return {};
    } else {
      INSPAN_CHECK(refresh(run_.version));
    }
  }
}

}  // namespace inspan::client
