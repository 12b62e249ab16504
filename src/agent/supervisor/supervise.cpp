#include "agent/supervisor/supervise.h"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "agent/attempt/culprit.h"
#include "agent/attempt/job_environment.h"
#include "agent/attempt/phases.h"
#include "agent/attempt/processes.h"
#include "agent/cgroups/private_port.h"
#include "agent/cgroups/resources.h"
#include "agent/container/container.h"
#include "agent/supervisor/capture.h"
#include "agent/supervisor/host_runtime.h"
#include "agent/supervisor/lease_keeper.h"
#include "agent/supervisor/meter.h"
#include "agent/supervisor/outputs.h"
#include "agent/supervisor/session_listener.h"
#include "agent/supervisor/temp_folder.h"
#include "agent/supervisor/uploads.h"
#include "base/os/process.h"
#include "base/os/system.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;
using Moment = os::Steady::time_point;

constexpr Moment kNever = Moment::max();
// A process that outlives the first one gets this long to finish its output, as the tee in `command > >(tee file)`
// must.
constexpr Duration kStragglersGrace = 500ms;
constexpr Duration kUnkillableAfter = 3s;

void tell_of_unkillable(const std::vector<pid_t>& processes, Moment since, Journal& journal) {
  if (!processes.empty() && os::Steady::now() - since > kUnkillableAfter) {
    journal.progress.held_up = fmt::format("process {} ({}) cannot be killed, so its GPUs and memory are held back",
                                           processes.front(), attempt::process_name(processes.front()));
  }
}

void tell_of_stragglers(const std::vector<pid_t>& processes, Journal& journal) {
  if (processes.empty()) return;
  const auto others = std::ssize(processes) - 1;
  journal.progress.notices.push_back(fmt::format(
      "{}{} was still running when the job's command ended, and was killed; to let it finish, end with `wait`",
      attempt::process_name(processes.back()), others > 0 ? fmt::format(" (with {} more)", others) : ""));
}

int signal_named(std::string_view name) {
  for (int signal = 1; signal < SIGRTMIN; ++signal) {
    if (const char* known = ::sigabbrev_np(signal); known != nullptr && name == known) return signal;
  }
  return 0;
}

constexpr const char* kShutDown = "its supervisor was told to end, as at a shutdown";

// The requests to end the job: the agent's orders, and the SIGTERM of a machine that shuts down.
struct Requests {
  Requests() {
    sigset_t taken;
    sigemptyset(&taken);
    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE}) sigaddset(&taken, signal);
    ::sigprocmask(SIG_BLOCK, &taken, nullptr);
    signals = os::Fd(::signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC));
  }

  // Reads the pending signals and orders, and returns whether any request has come so far.
  bool read() {
    for (signalfd_siginfo signal{}; ::read(signals.get(), &signal, sizeof signal) > 0;) {
      if (signal.ssi_signo == SIGTERM) end = end.value_or(EndKind::interrupted);
    }
    for (char order = 0; ::read(attempt::kOrdersFd, &order, 1) > 0;) {
      end = end.value_or(EndKind::stopped);
      at_once |= order == attempt::kKillOrder;
    }
    return end.has_value();
  }

  os::Fd signals;
  std::optional<EndKind> end;
  bool at_once = false;
};

// The poll loop that follows a started job through the states from Running to Finishing. See supervise.h.
class Supervision {
 public:
  Supervision(const attempt::Job& job, attempt::Runtime& runtime, Doors& doors, Journal& journal, Requests& requests,
              LeaseKeeper& lease, Capture capture, Moment began)
      : job_(job),
        runtime_(runtime),
        doors_(doors),
        journal_(journal),
        requests_(requests),
        lease_(lease),
        capture_(std::move(capture)),
        meter_(job, runtime.group()),
        began_(began),
        time_up_at_(job.max_duration ? began + *job.max_duration : kNever),
        warn_at_(job.max_duration && job.warning ? time_up_at_ - job.warning->before : kNever) {}

  Ending run(Outputs& outputs) {
    lease_.tie_to_supervisor();
    take_requests();
    while (check()) {
      act_on_deadlines();
      publish();
      wait_for_news();
    }
    attempt::announce(attempt::kJobHasEnded);
    lease_.release();
    const Duration lifetime = std::max(1ms, std::chrono::ceil<Duration>(os::Steady::now() - began_));
    const bool out_of_memory = meter_.check() || last_.out_of_memory;
    if (last_.interruption) cause_ = cause_.value_or(EndKind::interrupted);
    if (out_of_memory && cause_ != EndKind::stopped) cause_ = EndKind::out_of_memory;
    Ending ending{.kind = cause_.value_or(EndKind::exited),
                  .at = os::now(),
                  .used = meter_.total(lifetime, runtime_.largest_process())};
    describe_exit(ending);
    meter_.tell_of_processes(ending, journal_.progress.notices);
    // The kernel adds the write counters of each reaped process to its parent's, so the supervisor has the job's total.
    if (ending.exit_code != 0 && !job_.container) ending.written = attempt::writes_of(::getpid()).bytes;

    journal_.progress.held_up.clear();
    capture_.on_job_ended();
    while (capture_.copy() || capture_.stalled()) {
      if (capture_.stalled()) tell_of_exit(ending, outputs.exist());
      publish();
      if (capture_.stalled()) std::this_thread::sleep_for(200ms);
    }
    journal_.progress.held_up.clear();
    ending.output = capture_.total();
    ending.found_no_space = ending.exit_code != 0 && capture_.mentions_full_disk();
    outputs.save(ending, [&] {
      tell_of_exit(ending, true);
      journal_.publish();
    });
    journal_.progress.exit.reset();
    return ending;
  }

 private:
  std::vector<pid_t> processes() const { return runtime_.processes(); }

  // Reports the job's exit ahead of its final status, because its GPUs must not wait while its last output and its
  // outputs are stored. The outputs have no hash yet.
  void tell_of_exit(const Ending& ending, bool has_outputs) {
    journal_.progress.exit = {.kind = ending.kind,
                              .at = ending.at,
                              .exit_code = ending.exit_code,
                              .detail = ending.detail,
                              .outputs = has_outputs ? std::optional("") : std::nullopt,
                              .written = ending.written};
  }

  // Polls the runtime, and returns whether any process is left.
  bool check() {
    last_ = runtime_.check();
    if (last_.status && !status_) {
      status_ = last_.status;
      time_up_at_ = warn_at_ = kNever;
      if (!cause_) kill_at_ = os::Steady::now() + kStragglersGrace;
      // A shell starts background commands with SIGINT ignored, so they would sit out the whole grace period.
      for (const pid_t left : cause_ ? processes() : std::vector<pid_t>()) {
        if (attempt::ignores_signal(left, SIGINT)) runtime_.signal(left, SIGTERM);
      }
    }
    return last_.any_left;
  }

  // Sends the warning signal to the processes that have a handler for it. The signal would kill the others, such as the
  // shell and data loaders.
  void warn() {
    warn_at_ = kNever;
    const int signal = signal_named(job_.warning->signal);
    for (const pid_t pid : processes()) {
      if (signal != 0 && attempt::catches_signal(pid, signal)) runtime_.signal(pid, signal);
    }
  }

  // Begins a graceful stop: SIGINT now, and SIGKILL after `stop_duration`.
  void stop(EndKind cause) {
    if (cause_ || status_) return;
    cause_ = cause;
    time_up_at_ = warn_at_ = kNever;
    if (job_.stop_duration) kill_at_ = os::Steady::now() + *job_.stop_duration;
    for (const pid_t pid : processes()) {
      // tee is spared, or a program that saves its work at the signal would die of a broken pipe. tee ends with its
      // input.
      if (attempt::process_name(pid) != "tee") runtime_.signal(pid, SIGINT);
      runtime_.signal(pid, SIGCONT);
    }
  }

  void kill_now(EndKind cause) {
    if (!cause_ && !status_) cause_ = cause;
    kill_at_ = std::min(kill_at_, os::Steady::now());
  }

  // Acts on lease renewals and stop requests. A frozen job cannot act on a signal, so its stop waits for the thaw, and
  // its max_duration does not run.
  void take_requests() {
    lease_.listen();
    requests_.read();
    if (lease_.is_orphaned()) kill_now(EndKind::interrupted);
    if (requests_.end && requests_.at_once) kill_now(*requests_.end);
    if (kill_at_ <= os::Steady::now()) lease_.release();
    const Duration frozen_for = lease_.enforce();
    for (Moment* deadline : {&time_up_at_, &warn_at_}) {
      if (*deadline != kNever) *deadline += frozen_for;
    }
    if (requests_.end && !lease_.is_frozen()) stop(*requests_.end);
    if (requests_.end == EndKind::interrupted && lease_.is_frozen()) kill_now(EndKind::interrupted);
  }

  void act_on_deadlines() {
    const Moment now = os::Steady::now();
    if (now >= warn_at_ && !lease_.is_frozen()) warn();
    if (now >= time_up_at_ && !lease_.is_frozen()) stop(EndKind::max_duration);
    if (now >= next_check_) {
      next_check_ = now + 1s;
      lease_.tie_to_supervisor();
      // On cgroup v1 the kernel kills one process, and the rest would limp on.
      if (meter_.check()) kill_now(EndKind::out_of_memory);
      if (!status_ && meter_.crowds_node()) kill_now(EndKind::exited);
    }
    journal_.progress.held_up = lease_.is_frozen() ? "it is frozen until the server renews its lease" : "";
    if (os::Steady::now() < kill_at_) return;
    lease_.release();
    if (!cause_ && !std::exchange(has_named_stragglers_, true)) tell_of_stragglers(processes(), journal_);
    runtime_.kill();
    tell_of_unkillable(processes(), kill_at_, journal_);
  }

  void publish() {
    if (const auto& error = capture_.stalled(); error && journal_.progress.held_up.empty()) {
      journal_.progress.held_up = "its output waits until the node's disk can take it: " + error->message;
    }
    journal_.publish();
  }

  void wait_for_news() {
    const Moment now = os::Steady::now();
    Moment wake = std::min(next_check_, kill_at_ > now ? kill_at_ : kNever);
    if (!lease_.is_frozen()) wake = std::min({wake, warn_at_, time_up_at_});
    if (capture_.stalled() || (kill_at_ <= now && now - kill_at_ < kUnkillableAfter)) wake = std::min(wake, now + 50ms);
    std::vector<pollfd> watched{
        {requests_.signals.get(), POLLIN, 0}, {attempt::kOrdersFd, POLLIN, 0}, {runtime_.news_fd(), POLLIN, 0}};
    lease_.add_to(watched);
    if (!lease_.is_frozen()) doors_.add_to(watched);  // A session would be frozen as it began.
    capture_.add_to(watched);
    ::poll(watched.data(), watched.size(),
           static_cast<int>(std::max(0ms, std::chrono::ceil<Duration>(wake - now)).count()));

    take_requests();
    if (!lease_.is_frozen()) doors_.answer(watched, runtime_);
    capture_.copy();
  }

  void describe_exit(Ending& ending) const {
    if (status_) ending.exit_code = os::exit_code_of(*status_);
    if (ending.kind == EndKind::out_of_memory) ending.exit_code = 128 + SIGKILL;
    if (ending.kind == EndKind::interrupted) ending.detail = last_.interruption.value_or(kShutDown);
    if (ending.kind == EndKind::exited && status_ && WIFSIGNALED(*status_)) {
      ending.detail = fmt::format("killed by signal {} ({})", WTERMSIG(*status_), ::strsignal(WTERMSIG(*status_)));
    }
  }

  const attempt::Job& job_;
  attempt::Runtime& runtime_;
  Doors& doors_;
  Journal& journal_;
  Requests& requests_;
  LeaseKeeper& lease_;
  Capture capture_;
  Meter meter_;
  Moment began_;
  Moment time_up_at_;
  Moment warn_at_;
  attempt::Liveness last_;
  Moment kill_at_ = kNever;
  Moment next_check_ = began_ + 1s;
  bool has_named_stragglers_ = false;
  std::optional<int> status_;  // The wait status of the first process, once that has ended.
  std::optional<EndKind> cause_;  // Why the supervisor is ending the job, if it is.
};

// Adds a notice if the job left files in a memory file system. Small amounts are ignored, since the kernel's figure can
// be behind by a batch of pages for each processor.
void tell_of_leftovers(const cgroups::Group& group, std::vector<std::string>& notices) {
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
Ending see_through(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job,
                   attempt::Runtime& runtime, Journal& journal) {
  Requests requests;
  LeaseKeeper lease(runtime, journal);
  if (const Result<> opened = record.leased ? lease.open(folder) : Result<>(); !opened)
    return {.kind = EndKind::start_failed, .at = os::now(), .detail = opened.error().message};
  const attempt::Preparation preparation{journal.progress, [&] { journal.publish(); }, [&] { return requests.read(); }};
  const Result<> prepared = runtime.prepare(preparation);
  Outputs outputs(runtime, job, folder, record.temp_folder, journal.progress);
  Result<Doors> doors = prepared.and_then([&] { return put_uploads(runtime, job, preparation); })
                            .and_then([&] { return outputs.stamp(preparation.stop_asked); })
                            .and_then([&] { return Doors::open(folder, job); });
  if (const Result<> held = doors ? lease.await(preparation.stop_asked) : Result<>(); !held) doors = fail(held.error());
  journal.progress.preparing.clear();
  journal.progress.pulling = false;
  if (requests.read())
    return {.kind = *requests.end, .at = os::now(), .detail = requests.end == EndKind::stopped ? "" : kShutDown};
  if (!doors) {
    return {.kind = EndKind::start_failed,
            .at = os::now(),
            .detail = doors.error().message,
            .culprit = attempt::culprit_of(doors.error(), prepared || job.container ? Culprit::job : Culprit::node)};
  }

  guard_service_port(job, runtime.group(), journal.progress.notices);
  const Moment began = os::Steady::now();
  const Time started_at = os::now();
  attempt::announce(attempt::kJobStarts);
  auto output = runtime.start();
  if (!output) {
    return {.kind = EndKind::start_failed,
            .at = os::now(),
            .exit_code = output.error().exit_code,
            .detail = output.error().detail,
            .culprit = output.error().exit_code ? Culprit::job : Culprit::node};
  }
  journal.progress.started_at = started_at;
  journal.group = runtime.group();
  // If this file cannot be written, the next start uses the server's copy of the folder.
  if (job.keeps_folder) std::ignore = os::replace_file(job.work_folder + attempt::kLastStarted, job.key);
  if (job.terminal) output->front() = std::move(doors->terminal_log.read);
  Capture capture(std::move(*output), logs::Writer(folder.log(), job.terms.log_quota), journal);
  return Supervision(job, runtime, *doors, journal, requests, lease, std::move(capture), began).run(outputs);
}

}  // namespace

Ending supervise(const attempt::Folder& folder, const attempt::Record& record, const attempt::Job& job,
                 Journal& journal) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  journal.secrets = secrets_of(job);
  journal.progress.notices = job.notices;
  if (job.enforcement.memory) cgroups::allow_for_leftovers(record.group, job.node_memory);
  const auto runtime = job.container ? container::make_runtime(folder, record, job) : make_host_runtime(record, job);
  Ending ending = see_through(folder, record, job, *runtime, journal);
  runtime->clean_up();
  tell_of_leftovers(record.group, journal.progress.notices);
  return ending;
}

Ending clear_up(const attempt::Record& record, Journal& journal) {
  const Moment began = os::Steady::now();
  const auto leftovers = [&] { return attempt::with_members(attempt::marked_processes(record.mark), record.group); };
  for (auto processes = leftovers(); !processes.empty(); processes = leftovers()) {
    cgroups::kill_members(record.group);
    for (const pid_t pid : processes) ::kill(pid, SIGKILL);
    tell_of_unkillable(processes, began, journal);
    journal.publish();
    std::this_thread::sleep_for(journal.progress.held_up.empty() ? 20ms : 1s);
  }
  remove_temp_folder(record);
  // A container's first process ends with its supervisor, so a container that cannot be removed holds no resources.
  if (const Result<> removed = container::remove_leftover(record); !removed) {
    journal.progress.notices.push_back("its container was left behind: " + removed.error().message);
  }
  return {.kind = EndKind::interrupted, .at = os::now(), .detail = "its supervisor was killed or its node restarted"};
}

}  // namespace inspan::supervisor
