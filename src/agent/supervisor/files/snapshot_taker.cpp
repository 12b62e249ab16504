#include "agent/supervisor/files/snapshot_taker.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <limits>
#include <thread>
#include <utility>

#include "agent/supervisor/files/file_helper.h"
#include "agent/supervisor/files/packing.h"
#include "agent/supervisor/files/snapshot_restorer.h"
#include "base/json/codec.h"
#include "base/os/process.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

// A save can get in a snapshot's way, so only so many failures in a row are a problem worth reporting.
constexpr int kFailuresToReport = 3;
constexpr Duration kWaitAfterWriterDeath = 6s;  // This is longer than torchrun takes to notice a death.
constexpr std::size_t kMostNoticesOfAttempt = 20;

// Leaves a forked process with only these two descriptors. The supervisor's FIFOs and sockets must close with it.
void close_all_but(int one, int other) {
  const auto [low, high] = std::minmax(one, other);
  for (int fd = STDERR_FILENO + 1; fd < high; ++fd) {
    if (fd != low) ::close(fd);
  }
  ::closefrom(high + 1);
}

}  // namespace

SnapshotTaker::SnapshotTaker(attempt::Runtime& runtime, const attempt::Job& job, const attempt::Record& record,
                             const attempt::Folder& folder, std::string temp_folder, Progress& progress)
    : runtime_(runtime),
      job_(job),
      folder_(folder),
      key_(parse_attempt_key(std::string(bundle::base_name(folder.path))).value_or(AttemptKey())),
      paths_(folder),
      temp_folder_(std::move(temp_folder)),
      progress_(progress),
      saves_(record.may_restart && !job.is_environment && (job.checkpoint || !job.outputs.empty())),
      writers_([&runtime] { return runtime.processes(); }, bundle::log_age(job.checkpoint.value_or(Checkpoint()).every),
               job.checkpoint ? 50ms : 500ms) {}

Result<> SnapshotTaker::restore(const attempt::PrepareContext& context) {
  Restored restored =
      restore_snapshots(runtime_, job_, key_, folder_, scratch_of(job_, progress_, temp_folder_), context);
  unreadable_ = restored.unreadable;
  if (!restored.known) return fail(restored.known.error());
  known_ = std::move(*restored.known);
  // What was found in the place of a saved file may be the very file that an earlier attempt tore.
  if (restored.found_differences) {
    found_in_place_ = {{.until = os::now(), .doubt = bundle::Doubt::lingering}};
    // File times lag the clock by up to a tick, and the job's own writes must be dated later.
    std::this_thread::sleep_for(20ms);
  }
  if (!job_.saved.notice.empty()) progress_.notices.push_back(job_.saved.notice);
  if (saves_ && job_.checkpoint) schedule_next();
  return {};
}

// A gang's jobs take their snapshots at the same moments, so that those match. Other runs have other moments.
void SnapshotTaker::schedule_next() {
  constexpr std::int64_t kStepBetweenRuns = 7919;
  const Duration every = job_.checkpoint->every;
  const Duration past = (os::now().time_since_epoch() + Duration(key_.run.value() * kStepBetweenRuns)) % every;
  due_ = os::Steady::now() + every - past;
}

bundle::SnapshotRequest SnapshotTaker::request() const {
  bundle::SnapshotRequest request{.top = snapshot_top(key_),
                                  .checkpoint = job_.checkpoint ? std::optional(job_.checkpoint->path) : std::nullopt,
                                  .outputs = job_.outputs,
                                  .limit = job_.terms.max_outputs,
                                  .scratch = scratch_of(job_, progress_, temp_folder_),
                                  .known_at = known_.true_at,
                                  .suspicions = found_in_place_,
                                  .job = key_.job,
                                  .has_peers = job_.gang.has_value()};
  writers_.add_doubts(request);
  return request;
}

void SnapshotTaker::tick(bool is_undisturbed) {
  if (!saves_) return;
  const bool has_answer = packer_ && has_packer_ended();
  if (has_answer || os::Steady::now() >= writers_.next_look()) writers_.look();
  const bool waits_for_exit = react_to_deaths();
  if (has_answer && packer_) read_packer();
  if (!is_undisturbed) kill_packer();
  check_delivery();
  if (packer_ || waits_for_exit || os::Steady::now() < due_) return;
  schedule_next();
  if (!is_undisturbed || undelivered_) return;
  if (const Result<> started = start_packer(); !started) take({.problem = started.error().message});
}

// A packer that began before a writer died knows nothing of the files that this has left torn. Where the kernel has not
// told how the writer ended, the job's exit code may be about to. Returns whether the next snapshot waits for that.
bool SnapshotTaker::react_to_deaths() {
  const Time unexplained = writers_.last_unexplained_death();
  if (!waits_for_exit_since_ && os::now() - unexplained < kWaitAfterWriterDeath) waits_for_exit_since_ = unexplained;
  const bool waits = waits_for_exit_since_ && unexplained >= *waits_for_exit_since_ &&
                     std::chrono::abs(os::now() - *waits_for_exit_since_) < kWaitAfterWriterDeath;
  const bool has_new_death = std::exchange(last_bad_death_, writers_.last_bad_death()) != writers_.last_bad_death();
  if (packer_ && (waits || has_new_death)) {
    kill_packer();
    due_ = os::Steady::now();
  }
  if (waits && due_ <= os::Steady::now()) due_ = writers_.next_look();
  return waits;
}

os::Steady::time_point SnapshotTaker::next_due() const {
  if (!saves_) return os::Steady::time_point::max();
  return packer_ ? writers_.next_look() : std::min(due_, writers_.next_look());
}

void SnapshotTaker::add_poll_fds(std::vector<pollfd>& watched) const {
  if (packer_) watched.push_back({packer_->result.get(), 0, 0});
}

Result<> SnapshotTaker::start_packer() {
  INSPAN_TRY(socket, start_file_helper(runtime_));
  INSPAN_TRY(answer, os::make_pipe());
  const pid_t pid = ::fork();
  if (pid < 0) return os::system_failure("start", "a process");
  if (pid == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::prctl(PR_SET_NAME, kPackerName);
    ::setpriority(PRIO_PROCESS, 0, 5);
    close_all_but(socket.get(), answer.write.get());
    bundle::SnapshotRequest periodic = request();
    periodic.every = job_.checkpoint->every;
    const PackedSnapshot packed = pack_snapshot(std::move(socket), periodic, known_, cuts_for(job_), paths_, [] {});
    ::_exit(os::write_all(answer.write.get(), "a pipe", json::encode(packed)) ? 0 : 1);
  }
  packer_ = Packer{pid, std::move(answer.read)};
  return {};
}

// The answer is a few kilobytes at most, so it waits in the pipe until the packer has ended.
void SnapshotTaker::read_packer() {
  const std::string received = os::read_all(packer_->result, "a pipe", kMegabyte).value_or("");
  packer_.reset();
  take(json::decode<PackedSnapshot>(received).value_or(
      PackedSnapshot{.problem = "the process that saves them was killed"}));
}

bool SnapshotTaker::has_packer_ended() const {
  pollfd pipe{packer_->result.get(), 0, 0};
  return ::poll(&pipe, 1, 0) > 0;
}

// While the packer's end of the pipe is open, it has not been reaped and its id is still its own. Its file helper ends
// with the socket.
void SnapshotTaker::kill_packer() {
  if (packer_ && !has_packer_ended()) ::kill(packer_->pid, SIGKILL);
  packer_.reset();
}

void SnapshotTaker::take(const PackedSnapshot& packed) {
  for (const std::string& notice : packed.notices) {
    if (progress_.notices.size() < kMostNoticesOfAttempt && std::ranges::count(progress_.notices, notice) == 0)
      progress_.notices.push_back(notice);
  }
  const Result<> taken = packed.problem ? fail(ErrorKind::failed, "{}", *packed.problem) : hand_over(packed.snapshot);
  if (!taken) return report_problem(describe_file_error(taken.error()));
  failures_ = 0;
  waits_for_exit_since_.reset();
  progress_.save_problem.clear();
  if (!job_.checkpoint) return;
  schedule_next();
  note_empty_checkpoint();
}

// A misspelt path would otherwise come to light only when the run starts again from nothing.
void SnapshotTaker::note_empty_checkpoint() {
  const std::string notice = fmt::format("its checkpoint {} has no finished file so far, so none is saved",
                                         bundle::in_quotes(job_.checkpoint->path));
  std::erase(progress_.notices, notice);
  const std::string checkpoint = bundle::path_in(snapshot_top(key_), bundle::output_name(job_.checkpoint->path));
  const bool is_empty =
      known_.borrowed.empty() && std::ranges::none_of(undelivered_->own, [&](const auto& saved) {
        return saved.second.kind != bundle::Kind::folder && bundle::is_at_or_within(saved.first, checkpoint);
      });
  if (is_empty && key_.job == 0 && os::now() - *progress_.started_at > job_.checkpoint->every * 5)
    progress_.notices.push_back(notice);
}

void SnapshotTaker::report_problem(const std::string& problem) {
  if (++failures_ >= kFailuresToReport) progress_.save_problem = problem;
  if (!job_.checkpoint) return;
  schedule_next();
  if (failures_ < kFailuresToReport) due_ = std::min(due_, os::Steady::now() + 1s);
}

// Gives the draft store to the agent, and reports the snapshot.
Result<> SnapshotTaker::hand_over(Snapshot snapshot) {
  KnownFiles latest{.borrowed = known_.borrowed, .true_at = snapshot.checked_at};
  // An unchanged snapshot is delivered too, so that the server checks that it still has all the content.
  const std::optional<Snapshot>& before = progress_.snapshot;
  if (before && before->bundle == snapshot.bundle) snapshot.changed_at = before->changed_at;
  if (!snapshot.bundle.empty()) {
    bundle::SizeTally tally = bundle::SizeTally::of_snapshot({std::numeric_limits<std::int64_t>::max()});
    INSPAN_TRY(entries, bundle::load(snapshot.bundle, bundle::Store(paths_.draft()).reader(), tally));
    for (bundle::Entry& entry : entries) {
      latest.chunks.insert(entry.chunks.begin(), entry.chunks.end());
      latest.own[entry.path] = std::move(entry);
    }
    const std::string store = paths_.store_of(snapshot.bundle);
    INSPAN_CHECK(os::remove_tree(paths_.refusal_of(snapshot.bundle)));
    if (std::rename(paths_.draft().c_str(), store.c_str()) != 0 && errno != ENOTEMPTY)
      return os::system_failure("create", store);
  }
  undelivered_ = std::move(latest);
  progress_.snapshot = std::move(snapshot);
  return {};
}

// The agent offers the latest snapshot again on each new connection, so one that was delivered can yet be refused.
void SnapshotTaker::check_delivery() {
  if (!progress_.snapshot) return;
  const std::string& hash = progress_.snapshot->bundle;
  if (undelivered_ && !hash.empty() && os::exists(paths_.store_of(hash))) return;
  if (!hash.empty() && os::exists(paths_.refusal_of(hash))) {
    // The server may have lost some of what it had, so the next snapshot reads and offers everything.
    known_.chunks.clear();
    known_.true_at = Time();
  } else if (undelivered_) {
    known_ = std::move(*undelivered_);
  }
  undelivered_.reset();
}

void SnapshotTaker::on_stop() {
  if (!saves_) return;
  kill_packer();
  writers_.on_stop();
}

void SnapshotTaker::on_kill() {
  if (!saves_ || writers_.has_seen_kill()) return;
  kill_packer();
  writers_.on_kill();
}

void SnapshotTaker::finish(const ExitStatus& ending, bool was_signalled, const std::function<void()>& on_slow) {
  // A job that has succeeded by itself has no next attempt, but a gang's other jobs may yet fail.
  const bool is_last = ending.is_success() && !job_.gang;
  if (!saves_ || (is_last && !job_.checkpoint)) return;
  kill_packer();
  check_delivery();
  writers_.look();
  bundle::SnapshotRequest last = request();
  writers_.add_doubts(last, ending, was_signalled);
  last.ended_cleanly = ending.is_clean();
  // A job whose files are taken for half of a save at each end would never advance.
  if (job_.saved.is_behind && !progress_.snapshot) last.cuts.clear();
  if (ending.is_clean() && !writers_.killing().empty()) {
    progress_.notices.push_back(fmt::format(
        "{}, though the job exited with code {}; a script needs `set -eo pipefail` to pass such a failure on",
        writers_.killing(), ending.exit_code.value_or(0)));
  }
  Result<os::Fd> socket = start_file_helper(runtime_);
  failures_ = kFailuresToReport;
  if (!socket) return report_problem(socket.error().message);
  PackedSnapshot packed = pack_snapshot(std::move(*socket), last, known_, cuts_for(job_), paths_, once_slow(on_slow));
  packed.snapshot.is_doubtful |= !ending.is_clean() && may_be_cut_short(packed.snapshot, ending.failed_at());
  take(packed);
  // A job that has finished its work may well clear its checkpoint away.
  if (is_last) progress_.save_problem.clear();
}

}  // namespace inspan::supervisor
