#include "agent/supervisor/supervise.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

#include "agent/attempt/culprit.h"
#include "agent/attempt/job_environment.h"
#include "agent/attempt/phases.h"
#include "agent/attempt/process_roles.h"
#include "agent/attempt/processes.h"
#include "agent/attempt/temp_folder_path.h"
#include "agent/cgroups/private_port.h"
#include "agent/cgroups/resources.h"
#include "agent/container/container.h"
#include "agent/supervisor/exit_text.h"
#include "agent/supervisor/files/file_helper.h"
#include "agent/supervisor/files/output_saver.h"
#include "agent/supervisor/files/snapshot_taker.h"
#include "agent/supervisor/files/uploads.h"
#include "agent/supervisor/first_cause.h"
#include "agent/supervisor/graceful_stop.h"
#include "agent/supervisor/host_runtime.h"
#include "agent/supervisor/lease_enforcer.h"
#include "agent/supervisor/log_capture.h"
#include "agent/supervisor/rank_watch.h"
#include "agent/supervisor/session_listener.h"
#include "agent/supervisor/stack_dump.h"
#include "agent/supervisor/steady_folder.h"
#include "agent/supervisor/temp_folder.h"
#include "agent/supervisor/usage_meter.h"
#include "base/os/process.h"
#include "base/os/system.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;
using SteadyTime = os::Steady::time_point;

constexpr SteadyTime kNever = SteadyTime::max();
// A process that outlives the first one gets this long to finish its output, as the tee in `command > >(tee file)`
// must.
constexpr Duration kStragglersGrace = 500ms;
constexpr Duration kUnkillableAfter = 3s;
// A job that has lost a peer gives that peer this long to report its own failure, which a stop would cut short.
constexpr Duration kLostPeersHeadStart = 1s;

void report_unkillable(const std::vector<pid_t>& processes, SteadyTime since, StatusWriter& status_writer) {
  if (!processes.empty() && os::Steady::now() - since > kUnkillableAfter) {
    status_writer.progress.held_up =
        fmt::format("process {} ({}) cannot be killed, so its GPUs and memory are held back", processes.front(),
                    attempt::process_name(processes.front()));
  }
}

void report_stragglers(std::vector<pid_t> processes, StatusWriter& status_writer) {
  std::erase_if(processes, is_snapshot_process);
  if (processes.empty()) return;
  const auto others = std::ssize(processes) - 1;
  status_writer.progress.notices.push_back(fmt::format(
      "{}{} was still running when the job's command ended, and was killed; to let it finish, end with `wait`",
      attempt::process_name(processes.back()), others > 0 ? fmt::format(" (with {} more)", others) : ""));
}

// Reports the job's exit ahead of its final status, because its GPUs must not wait while its last output and its
// outputs are stored. The outputs have no hash yet.
void report_exit(const ExitStatus& ending, bool has_outputs, StatusWriter& status_writer) {
  status_writer.progress.exit = {.kind = ending.kind,
                                 .at = ending.at,
                                 .exit_code = ending.exit_code,
                                 .detail = ending.detail,
                                 .outputs = has_outputs ? std::optional("") : std::nullopt,
                                 .written = ending.written,
                                 .failed_before = ending.failed_before,
                                 .lost_peer = ending.lost_peer};
}

constexpr const char* kShutDown = "its supervisor was told to end, as at a shutdown";

// The requests to end the job: the agent's orders, and the SIGTERM of a machine that shuts down.
struct StopRequests {
  StopRequests() {
    sigset_t taken;
    sigemptyset(&taken);
    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE}) sigaddset(&taken, signal);
    ::sigprocmask(SIG_BLOCK, &taken, nullptr);
    signals = os::Fd(::signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC));
  }

  // Reads the pending signals and orders, and returns whether any request has come so far.
  bool read() {
    for (signalfd_siginfo signal{}; ::read(signals.get(), &signal, sizeof signal) > 0;) {
      if (signal.ssi_signo == SIGTERM) end = end.value_or(ExitKind::interrupted);
    }
    for (char order = 0; ::read(attempt::kOrdersFd, &order, 1) > 0;) {
      wants_stacks |= order == attempt::kInspectOrder;
      if (order == attempt::kInspectOrder) continue;
      if (!end && order == attempt::kPeerFailedOrder) cause = StopCause::peer_failed;
      if (!end && order == attempt::kPeerPausedOrder) cause = StopCause::peer_paused;
      end = end.value_or(ExitKind::stopped);
      is_kill |= order == attempt::kKillOrder;
    }
    return end.has_value();
  }

  // Waits until a request has come, but no longer than `timeout`.
  void wait(Duration timeout) {
    const SteadyTime deadline = os::Steady::now() + timeout;
    while (!read() && os::Steady::now() < deadline) {
      pollfd orders{attempt::kOrdersFd, POLLIN, 0};
      ::poll(&orders, 1, 50);
    }
  }

  os::Fd signals;
  std::optional<ExitKind> end;
  StopCause cause = StopCause::ordinary;
  bool is_kill = false;
  bool wants_stacks = false;  // The agent has sent an order to inspect the job, which does not end it.
};

// The poll loop that follows a started job through the states from Running to Finishing. See supervise.h.
class SupervisorLoop {
 public:
  SupervisorLoop(const attempt::Job& job, attempt::Runtime& runtime, SessionListener& sessions,
                 StatusWriter& status_writer, StopRequests& requests, LeaseEnforcer& lease, SnapshotTaker& snapshots,
                 LogCapture capture, SteadyTime began)
      : job_(job),
        runtime_(runtime),
        sessions_(sessions),
        status_writer_(status_writer),
        requests_(requests),
        lease_(lease),
        snapshots_(snapshots),
        capture_(std::move(capture)),
        meter_(job, runtime.group()),
        began_(began),
        time_up_at_(job.max_duration ? began + *job.max_duration : kNever),
        warn_at_(job.max_duration && job.warning ? time_up_at_ - job.warning->before : kNever) {}

  ExitStatus run(OutputSaver& outputs) {
    lease_.arm_dead_mans_switch();
    handle_requests();
    while (check()) {
      act_on_deadlines();
      snapshots_.tick(!wait_status_ && !stop_cause_ && !lease_.is_frozen());
      dump_stacks();
      publish();
      wait_for_events();
    }
    attempt::announce_phase(attempt::kJobHasEnded);
    lease_.stop_enforcing();
    stack_dump_.reset();
    const SteadyTime ended_at = os::Steady::now();
    const Duration lifetime = std::max(1ms, std::chrono::ceil<Duration>(ended_at - began_));
    const bool out_of_memory = meter_.check() || runtime_status_.out_of_memory;
    if (runtime_status_.interruption) stop_cause_ = stop_cause_.value_or(ExitKind::interrupted);
    if (out_of_memory && stop_cause_ != ExitKind::stopped) stop_cause_ = ExitKind::out_of_memory;
    ExitStatus ending{.kind = stop_cause_.value_or(ExitKind::exited),
                      .at = os::now(),
                      .used = meter_.total(lifetime, runtime_.largest_process())};
    describe_exit(ending);
    capture_.on_job_ended();
    while (capture_.copy()) {
    }
    first_cause_.amend(ending, ended_at);
    if (ending.lost_peer && job_.gang) requests_.wait(kLostPeersHeadStart);
    meter_.report_process_limit(ending, status_writer_.progress.notices);
    // The kernel adds the write counters of each reaped process to its parent's, so the supervisor has the job's total.
    if (ending.exit_code != 0 && !job_.container) ending.written = attempt::writes_of(::getpid()).bytes;

    status_writer_.progress.held_up.clear();
    while (capture_.copy() || capture_.stalled()) {
      if (capture_.stalled()) report_exit(ending, outputs.exist(), status_writer_);
      publish();
      if (capture_.stalled()) std::this_thread::sleep_for(200ms);
    }
    status_writer_.progress.held_up.clear();
    ending.output = capture_.total();
    ending.found_no_space = ending.exit_code != 0 && capture_.mentions_full_disk();
    const auto on_slow = [&, has_outputs = outputs.exist()] {
      report_exit(ending, has_outputs, status_writer_);
      status_writer_.publish();
    };
    note_unreadable_checkpoint(ending);
    const std::optional<int> status = ranks_.first_failure() ? ranks_.first_failure()->wait_status : wait_status_;
    snapshots_.finish(ending, ending.kind == ExitKind::exited && status && WIFSIGNALED(*status), on_slow);
    outputs.save(ending, on_slow);
    status_writer_.progress.exit.reset();
    return ending;
  }

 private:
  std::vector<pid_t> processes() const { return runtime_.processes(); }

  // The server decides whether the saved files are to blame, since it knows how they came to be saved.
  void note_unreadable_checkpoint(ExitStatus& ending) const {
    const std::vector<std::string>& given = job_.saved.own.empty() ? job_.saved.peers : job_.saved.own;
    if (ending.kind == ExitKind::exited && !ending.is_clean() && job_.checkpoint && !given.empty() &&
        capture_.mentions_unreadable(bundle::base_name(bundle::output_name(job_.checkpoint->path))))
      ending.unreadable_snapshot = given.front();
  }

  // Polls the runtime, and returns whether any process is left.
  bool check() {
    runtime_status_ = runtime_.check();
    follow_ranks();
    if (runtime_status_.status && !wait_status_) {
      wait_status_ = runtime_status_.status;
      time_up_at_ = warn_at_ = kNever;
      if (!stop_cause_) kill_at_ = os::Steady::now() + kStragglersGrace;
      if (graceful_stop_) graceful_stop_->on_main_process_ended();
    }
    return runtime_status_.any_left;
  }

  void warn() {
    warn_at_ = kNever;
    const int signal = attempt::signal_named(job_.warning->signal);
    if (signal == 0) return;
    const attempt::ProcessTable table = attempt::read_processes(processes(), attempt::Detail::open_files);
    for (const pid_t pid : attempt::warning_targets(table, signal)) runtime_.signal(pid, signal);
  }

  // Begins a graceful stop, which `act_on_deadlines` carries out.
  void stop(ExitKind kind, StopCause cause = StopCause::ordinary) {
    if (stop_cause_ || wait_status_) return;
    follow_ranks();
    ranks_.discover();
    stop_cause_ = kind;
    lease_.leave_gang();
    snapshots_.on_stop();
    first_cause_.on_stop(cause);
    graceful_stop_.emplace(job_, runtime_, cause, time_up_at_);
    time_up_at_ = warn_at_ = kNever;
  }

  void follow_ranks() {
    if (ranks_.check()) first_cause_.on_rank_failed();
  }

  // Stops a job that will be tried again as soon as a rank has crashed, without waiting for its launcher to find out.
  void act_on_ranks() {
    const std::optional<RankFailure>& failure = ranks_.first_failure();
    if (failure && failure->is_final && failure->exit_code() != kUnfinishedExitCode && job_.retries_errors)
      stop(ExitKind::exited, StopCause::peer_failed);
    ranks_.protect_saving_ranks(graceful_stop_.has_value(), capture_.total());
  }

  void dump_stacks() {
    if (std::exchange(requests_.wants_stacks, false) && !stack_dump_)
      stack_dump_.emplace(job_, runtime_, status_writer_.secrets);
    if (!stack_dump_ || !stack_dump_->advance()) return;
    capture_.append(stack_dump_->text());
    status_writer_.progress.stacks = stack_dump_->stacks();
    stack_dump_.reset();
  }

  void prepare_to_kill() {
    snapshots_.on_kill();
    lease_.stop_enforcing();
  }

  void kill_now(ExitKind cause) {
    if (!stop_cause_ && !wait_status_) stop_cause_ = cause;
    kill_at_ = std::min(kill_at_, os::Steady::now());
  }

  // Acts on lease renewals and stop requests. A frozen job cannot act on a signal, so its stop waits for the thaw, and
  // neither its max_duration nor its grace period runs.
  void handle_requests() {
    lease_.read_renewals();
    requests_.read();
    if (lease_.is_orphaned()) kill_now(ExitKind::interrupted);
    if (requests_.end && requests_.is_kill) kill_now(*requests_.end);
    if (kill_at_ <= os::Steady::now()) prepare_to_kill();
    const Duration frozen_for = lease_.enforce();
    for (SteadyTime* deadline : {&time_up_at_, &warn_at_}) {
      if (*deadline != kNever) *deadline += frozen_for;
    }
    if (graceful_stop_) graceful_stop_->postpone(frozen_for);
    if (requests_.end && !lease_.is_frozen()) stop(*requests_.end, requests_.cause);
    if (requests_.end == ExitKind::interrupted && lease_.is_frozen()) kill_now(ExitKind::interrupted);
  }

  void act_on_deadlines() {
    const SteadyTime now = os::Steady::now();
    if (now >= warn_at_ && !lease_.is_frozen()) warn();
    if (now >= time_up_at_ && !lease_.is_frozen()) stop(ExitKind::max_duration);
    if (now >= next_check_) {
      next_check_ = now + 1s;
      ranks_.discover();
      lease_.arm_dead_mans_switch();
      // On cgroup v1 the kernel kills one process, and the rest would limp on.
      if (meter_.check()) kill_now(ExitKind::out_of_memory);
      if (!wait_status_ && meter_.exhausts_node_processes()) kill_now(ExitKind::exited);
    }
    if (!lease_.is_frozen() && now < kill_at_) {
      act_on_ranks();
      if (graceful_stop_) graceful_stop_->advance(capture_.total());
      if (graceful_stop_ && graceful_stop_->kill_at() <= now) kill_at_ = now;
    }
    status_writer_.progress.held_up = lease_.is_frozen() ? "it is frozen until the server renews its lease" : "";
    if (os::Steady::now() < kill_at_) return;
    prepare_to_kill();
    if (!stop_cause_ && !std::exchange(has_reported_stragglers_, true)) report_stragglers(processes(), status_writer_);
    runtime_.kill();
    report_unkillable(processes(), kill_at_, status_writer_);
  }

  void publish() {
    if (const auto& error = capture_.stalled(); error && status_writer_.progress.held_up.empty()) {
      status_writer_.progress.held_up = "its output waits until the node's disk can take it: " + error->message;
    }
    status_writer_.publish();
  }

  void wait_for_events() {
    const SteadyTime now = os::Steady::now();
    SteadyTime wake = std::min({next_check_, snapshots_.next_due(), kill_at_ > now ? kill_at_ : kNever});
    if (!lease_.is_frozen()) wake = std::min({wake, warn_at_, time_up_at_});
    if (graceful_stop_ && kill_at_ > now && !lease_.is_frozen())
      wake = std::min({wake, graceful_stop_->kill_at(), graceful_stop_->wake_at()});
    if (capture_.stalled() || (kill_at_ <= now && now - kill_at_ < kUnkillableAfter)) wake = std::min(wake, now + 50ms);
    std::vector<pollfd> watched{
        {requests_.signals.get(), POLLIN, 0}, {attempt::kOrdersFd, POLLIN, 0}, {runtime_.poll_fd(), POLLIN, 0}};
    lease_.add_poll_fds(watched);
    if (!lease_.is_frozen()) sessions_.add_poll_fds(watched);  // A session would be frozen as it began.
    capture_.add_poll_fds(watched);
    snapshots_.add_poll_fds(watched);
    ranks_.add_poll_fds(watched);
    if (stack_dump_) stack_dump_->add_poll_fds(watched);
    ::poll(watched.data(), watched.size(),
           static_cast<int>(std::max(0ms, std::chrono::ceil<Duration>(wake - now)).count()));

    handle_requests();
    if (!lease_.is_frozen()) sessions_.handle_events(watched, runtime_);
    capture_.copy();
  }

  void describe_exit(ExitStatus& ending) const {
    if (wait_status_) ending.exit_code = os::exit_code_of(*wait_status_);
    if (ending.kind == ExitKind::out_of_memory) ending.exit_code = 128 + SIGKILL;
    if (ending.kind == ExitKind::interrupted) ending.detail = runtime_status_.interruption.value_or(kShutDown);
    if (ending.kind == ExitKind::exited && wait_status_ && WIFSIGNALED(*wait_status_))
      ending.detail = exit_text(*wait_status_);
  }

  const attempt::Job& job_;
  attempt::Runtime& runtime_;
  SessionListener& sessions_;
  StatusWriter& status_writer_;
  StopRequests& requests_;
  LeaseEnforcer& lease_;
  SnapshotTaker& snapshots_;
  LogCapture capture_;
  UsageMeter meter_;
  RankWatch ranks_{job_, runtime_};
  FirstCause first_cause_{ranks_, capture_};
  std::optional<GracefulStop> graceful_stop_;
  std::optional<StackDump> stack_dump_;
  SteadyTime began_;
  SteadyTime time_up_at_;
  SteadyTime warn_at_;
  attempt::RuntimeStatus runtime_status_;
  SteadyTime kill_at_ = kNever;
  SteadyTime next_check_ = began_ + 1s;
  bool has_reported_stragglers_ = false;
  std::optional<int> wait_status_;      // The wait status of the first process, once that has ended.
  std::optional<ExitKind> stop_cause_;  // Why the supervisor is ending the job, if it is.
};

// Adds a notice if the job left files in a memory file system. Small amounts are ignored, since the kernel's figure can
// be behind by a batch of pages for each processor.
void report_leftover_memory(const cgroups::Group& group, std::vector<std::string>& notices) {
  const Bytes left = cgroups::shared_memory(group);
  if (left < kMegabyte * 8 || left < kKilobyte * 256 * ::sysconf(_SC_NPROCESSORS_ONLN)) return;
  notices.push_back(
      fmt::format("it has written {} to a file system that is kept in memory, such as a /tmp that is a tmpfs; write "
                  "scratch files under $TMPDIR, which goes with the job",
                  to_text(left)));
}

// Keeps other accounts away from a replica's port, since a direct connection would bypass the proxy's authentication.
void guard_service_port(const attempt::Job& job, const cgroups::Group& group, std::vector<std::string>& notices) {
  if (!job.service_port || job.in_pod) return;
  if (const Result<> guarded = cgroups::make_port_private(group, *job.service_port); !guarded) {
    notices.push_back(fmt::format("the node cannot keep its other accounts from connecting to port {}: {}",
                                  *job.service_port, guarded.error().message));
  }
}

// Prepares the job, starts it with `Runtime::start`, and runs the SupervisorLoop until the job has ended.
ExitStatus run_attempt(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job,
                       attempt::Runtime& runtime, StatusWriter& status_writer) {
  StopRequests requests;
  LeaseEnforcer lease(runtime, status_writer);
  if (const Result<> opened = record.leased ? lease.open(folder, record, job) : Result<>(); !opened)
    return {
        .kind = ExitKind::start_failed, .at = os::now(), .detail = opened.error().message, .culprit = Culprit::node};
  const attempt::PrepareContext context{status_writer.progress, [&] { status_writer.publish(); },
                                        [&] { return requests.read(); }};
  const Result<> prepared = runtime.prepare(context);
  const std::string temp_folder = attempt::actual_temp_folder(record, ::getpid());
  OutputSaver outputs(runtime, job, folder, temp_folder, status_writer.progress);
  SnapshotTaker snapshots(runtime, job, record, folder, temp_folder, status_writer.progress);
  Result<SessionListener> sessions = prepared.and_then([&] { return unpack_uploads(runtime, job, context); })
                                         .and_then([&] { return snapshots.restore(context); })
                                         .and_then([&] { return outputs.record_existing(context.stop_requested); })
                                         .and_then([&] { return SessionListener::open(folder, job); });
  if (const Result<> held = sessions ? lease.wait_for_lease(context.stop_requested) : Result<>(); !held)
    sessions = fail(held.error());
  status_writer.progress.preparing.clear();
  status_writer.progress.pulling = false;
  if (requests.read())
    return {.kind = *requests.end, .at = os::now(), .detail = requests.end == ExitKind::stopped ? "" : kShutDown};
  if (!sessions) {
    return {.kind = ExitKind::start_failed,
            .at = os::now(),
            .detail = sessions.error().message,
            .culprit = attempt::culprit_of(sessions.error(), prepared || job.container ? Culprit::job : Culprit::node),
            .unreadable_snapshot = snapshots.unreadable()};
  }

  guard_service_port(job, runtime.group(), status_writer.progress.notices);
  const SteadyTime began = os::Steady::now();
  const Time started_at = os::now();
  attempt::announce_phase(attempt::kJobStarts);
  auto output = runtime.start();
  if (!output) {
    return {.kind = ExitKind::start_failed,
            .at = os::now(),
            .exit_code = output.error().exit_code,
            .detail = output.error().detail,
            .culprit = output.error().exit_code ? Culprit::job : Culprit::node};
  }
  status_writer.progress.started_at = started_at;
  status_writer.group = runtime.group();
  // If this file cannot be written, the next start uses the server's copy of the folder.
  if (job.keeps_folder) std::ignore = os::replace_file(job.work_folder + attempt::kLastStartedFile, job.key);
  if (job.terminal) output->front() = std::move(sessions->terminal_log.read);
  LogCapture capture(std::move(*output), logs::Writer(folder.log(), job.terms.log_quota), status_writer);
  return SupervisorLoop(job, runtime, *sessions, status_writer, requests, lease, snapshots, std::move(capture), began)
      .run(outputs);
}

}  // namespace

ExitStatus supervise(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job,
                     StatusWriter& status_writer) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  status_writer.secrets = secrets_of(job);
  status_writer.progress.notices = job.notices;
  if (job.enforcement.memory) cgroups::allow_for_leftovers(record.group, job.node_memory);
  const auto runtime =
      job.container ? container::make_container_runtime(folder, record, job) : make_host_runtime(record, job);
  ExitStatus ending = run_attempt(folder, record, job, *runtime, status_writer);
  // A container's files may be copied out for the next attempt, which takes a while.
  if (job.container && record.may_restart && status_writer.progress.started_at && !ending.is_success()) {
    report_exit(ending, ending.outputs.has_value(), status_writer);
    status_writer.publish();
  }
  runtime->clean_up();
  status_writer.progress.exit.reset();
  if (std::string& work = status_writer.progress.folder; job.steady_folder && job.is_work_folder(work))
    work = retire_steady_folder(record, job.gang ? job.gang->rank : 0).value_or(work);
  report_leftover_memory(record.group, status_writer.progress.notices);
  return ending;
}

ExitStatus clean_up_orphans(const attempt::Record& record, StatusWriter& status_writer) {
  const SteadyTime began = os::Steady::now();
  const auto leftovers = [&] {
    return attempt::with_cgroup_members(attempt::marked_processes(record.mark), record.group);
  };
  for (auto processes = leftovers(); !processes.empty(); processes = leftovers()) {
    cgroups::kill_members(record.group);
    for (const pid_t pid : processes) ::kill(pid, SIGKILL);
    report_unkillable(processes, began, status_writer);
    status_writer.publish();
    std::this_thread::sleep_for(status_writer.progress.held_up.empty() ? 20ms : 1s);
  }
  remove_temp_folder(record);
  // A container's first process ends with its supervisor, so a container that cannot be removed holds no resources.
  if (const Result<> removed = container::remove_leftover(record); !removed) {
    status_writer.progress.notices.push_back("its container was left behind: " + removed.error().message);
  }
  return {.kind = ExitKind::interrupted, .at = os::now(), .detail = "its supervisor was killed or its node restarted"};
}

}  // namespace inspan::supervisor
