// The program inspan-init, which is the first process (PID 1) of a job's container. It starts what its supervisor
// orders, through job_process/job_process.h, and reaps orphans. When the supervisor hangs up, inspan-init exits and
// takes the container with it.
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/init/image_probe.h"
#include "agent/init/protocol.h"
#include "agent/job_process/job_process.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "protocol/bundle/snapshots/local_copy.h"

namespace inspan::init {
namespace {

class Init {
 public:
  Init(os::Fd socket, os::Fd signals) : socket_(std::move(socket)), signals_(std::move(signals)) {}

  Result<> run() {
    while (true) {
      std::array<pollfd, 2> watched{{{socket_.get(), POLLIN, 0}, {signals_.get(), POLLIN, 0}}};
      ::poll(watched.data(), watched.size(), -1);
      if (watched[0].revents != 0) {
        INSPAN_TRY(order, receive_order(socket_));
        INSPAN_CHECK(handle_order(order));
      }
      if (watched[1].revents == 0) continue;
      INSPAN_CHECK(take_signals());
      INSPAN_TRY(any_left, reap());
      if (told_to_end_ && !any_left) return {};
    }
  }

 private:
  Result<> handle_order(Received<Order>& received) {
    const Order& order = received.message;
    if (order.survey) return probe(*order.survey);
    if (order.command) return start(*order.command);
    if (order.environment) {
      assignments_ = os::environment_strings(*order.environment);
      environment_ = os::c_strings(assignments_);
    } else if (order.signal) {
      ::kill(order.signal->process, order.signal->number);
    } else if (order.action == Action::kill_all) {
      ::kill(-1, SIGKILL);
    } else if (!received.descriptors.empty()) {
      // Whoever asked for the helper learns of a failure when the socket closes.
      const Result<pid_t> pid = fork_child(true);
      if (::getpid() == 1) return {};
      if (!pid) ::_exit(1);
      if (order.copy) {
        bundle::copy_to_mirror(*order.copy);
        ::_exit(0);
      }
      job_process::run_helper(
          order.action == Action::serve_files ? job_process::JobHelper::files : job_process::JobHelper::session,
          std::move(received.descriptors.front()));
    }
    return {};
  }

  Result<> probe(const ImageProbe& asked) {
    probe_ = asked;
    const Result<ImageProbeResult> probed = probe_image(asked);
    if (!probed) return send(socket_, Report{.failure = probed.error().message});
    identity_ = probed->identity;
    return send(socket_, Report{.findings = probed->findings});
  }

  // Starts the job's command or a set-up step, and sends its output pipes to the supervisor.
  Result<> start(const Command& command) {
    // The pipes are created as the job's account, since a process can open /dev/stdout only if it owns the pipe.
    if (command.as_job && identity_) ::setfsuid(identity_->uid);
    const auto started = job_process::start_job(command.argv, [&] {
      ::setfsuid(::geteuid());
      return fork_child(command.as_job);
    });
    ::setfsuid(::geteuid());
    if (!started)
      return send(socket_, Report{.failure = started.error().detail, .exit_code = started.error().exit_code});
    command_ = started->pid;
    return send(socket_, Report{.started = true}, {started->output[0].get(), started->output[1].get()});
  }

  Result<pid_t> fork_child(bool as_job) {
    const pid_t pid = ::fork();
    if (pid < 0) return os::system_failure("start", "a process");
    if (pid > 0) return pid;
    socket_.close();
    ::prctl(PR_SET_DUMPABLE, 1);  // Otherwise only root could write oom_score_adj.
    if (const auto rank = os::open_file("/proc/self/oom_score_adj", O_WRONLY)) {
      std::ignore = os::write_all(rank->get(), "oom_score_adj", std::to_string(probe_.oom_rank));
    }
    environ = environment_.data();
    if (!as_job) return 0;
    if (identity_ && (::setgroups(identity_->groups.size(), identity_->groups.data()) != 0 ||
                      ::setgid(identity_->gid) != 0 || ::setuid(identity_->uid) != 0)) {
      return os::system_failure("become user", probe_.user.value_or(""));
    }
    ::umask(probe_.umask & 0777);
    if (::chdir(probe_.working_dir.c_str()) != 0) return os::system_failure("enter working_dir", probe_.working_dir);
    return 0;
  }

  Result<> take_signals() {
    signalfd_siginfo signal{};
    while (::read(signals_.get(), &signal, sizeof signal) > 0) {
      // Only a SIGTERM from outside the container counts. Such a sender has no process id inside it.
      if (signal.ssi_signo != SIGTERM || signal.ssi_pid != 0) continue;
      told_to_end_ = true;
      INSPAN_CHECK(send(socket_, Report{.told_to_end = true}));
      ::kill(-1, SIGTERM);
    }
    return {};
  }

  // Reaps the children that have ended, and returns whether any process is left.
  Result<bool> reap() {
    Report report;
    pid_t pid = 0;
    for (int status = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid != command_) continue;
      report.status = status;
      command_ = 0;
    }
    if (report.status || pid < 0) {
      rusage children{};
      ::getrusage(RUSAGE_CHILDREN, &children);
      report.largest_process = kKilobyte * children.ru_maxrss;
      INSPAN_CHECK(send(socket_, report));
    }
    return pid == 0;
  }

  os::Fd socket_;
  os::Fd signals_;
  ImageProbe probe_;
  std::optional<UnixIdentity> identity_;
  std::vector<std::string> assignments_;
  std::vector<char*> environment_{nullptr};
  pid_t command_ = 0;
  bool told_to_end_ = false;
};

Result<> run() {
  // Anywhere else, signalling every process would reach far beyond a job.
  if (::getpid() != 1) return fail(ErrorKind::invalid, "only a container engine starts this program");
  // The job then cannot trace inspan-init or take its descriptors, even with the same account.
  ::prctl(PR_SET_DUMPABLE, 0);
  ::umask(022);
  // Docker 29 starts containers with a soft limit of 1,024 open files, which is too few for PyTorch's data loaders.
  os::raise_open_file_limit();
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGTERM}) sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);

  os::Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  const std::string path = fmt::format("{}/{}", kSharedFolder, kSocketName);
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return os::system_failure("connect to", path);
  }
  return Init(std::move(socket), os::Fd(::signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC))).run();
}

}  // namespace
}  // namespace inspan::init

int main() {
  const inspan::Result<> outcome = inspan::init::run();
  if (outcome || outcome.error().kind == inspan::ErrorKind::unavailable) return 0;
  fmt::print(stderr, "inspan-init: {}\n", outcome.error().message);
  return 1;
}
