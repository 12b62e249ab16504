#include "agent/job_process/job_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "base/os/process.h"
#include "protocol/bundle/serve.h"
#include "protocol/session/serve.h"

namespace inspan::job_process {
namespace {

constexpr int kSetupFailed = 125;
constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

// Reports a failure from the child to its parent, and exits. The pipe is close-on-exec, so the parent reads nothing
// from it after a successful exec.
[[noreturn]] void exit_with_failure(const os::Fd& failure, int code, const std::string& detail) {
  std::ignore = os::write_all(failure.get(), "the supervisor", detail);
  ::_exit(code);
}

// Resets the signals and standard input, and starts a new Unix session, so that a job that signals its process group
// does not hit its parent.
void detach_from_parent() {
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  ::setsid();
  ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
}

// Replaces this process with the job's command. If that fails, it exits with the code that a shell would give.
[[noreturn]] void exec_command(const std::vector<std::string>& argv, const os::Fd& failure) {
  const std::string& command = argv.front();
  ::execvp(command.c_str(), os::c_strings(argv).data());
  const Error error = os::system_failure("run", command.substr(0, 200)).value();
  const bool lacks_interpreter = command.find('/') != std::string::npos && os::exists(command);
  if (error.kind == ErrorKind::not_found && !lacks_interpreter) {
    exit_with_failure(failure, kNotFound,
                      "command not found: " + command.substr(0, 200) +
                          (command.find(' ') == std::string::npos ? "" : "; for a shell's line, run sh -c 'LINE'"));
  }
  if (error.kind == ErrorKind::not_found) {
    exit_with_failure(
        failure, kCannotRun,
        error.message + "; the program that its #! line names is missing, or the line ends in a Windows line break");
  }
  exit_with_failure(failure, kCannotRun, error.message);
}

Result<StartedJob> fork_job(const std::vector<std::string>& argv, const std::function<Result<pid_t>()>& fork_as_job,
                            std::optional<int>& exit_code) {
  INSPAN_TRY(out, os::make_pipe());
  INSPAN_TRY(err, os::make_pipe());
  INSPAN_TRY(failure, os::make_pipe());
  const pid_t parent = ::getpid();
  const Result<pid_t> pid = fork_as_job();
  if (::getpid() != parent) {
    if (!pid) exit_with_failure(failure.write, kSetupFailed, pid.error().message);
    detach_from_parent();
    ::dup2(out.write.get(), STDOUT_FILENO);
    ::dup2(err.write.get(), STDERR_FILENO);
    exec_command(argv, failure.write);
  }
  INSPAN_CHECK(pid);
  failure.write.close();
  INSPAN_TRY(detail, os::read_all(failure.read, "the job's start", kMegabyte));
  if (!detail.empty()) {
    if (const int code = os::wait_for(*pid); code != kSetupFailed) exit_code = code;
    return fail(ErrorKind::failed, "{}", detail);
  }
  for (const os::Pipe* pipe : {&out, &err}) ::fcntl(pipe->read.get(), F_SETFL, O_NONBLOCK);
  return StartedJob{*pid, {std::move(out.read), std::move(err.read)}};
}

}  // namespace

void run_helper(JobHelper helper, os::Fd socket) {
  // No descriptor of the parent's may stay open: neither the job's output nor the FIFO that shows that a supervisor
  // lives.
  constexpr int kSocketFd = 3;
  detach_from_parent();
  ::dup2(socket.release(), kSocketFd);
  ::fcntl(kSocketFd, F_SETFD, FD_CLOEXEC);
  ::closefrom(kSocketFd + 1);
  ::_exit(helper == JobHelper::session ? session::serve(os::Fd(kSocketFd)) : bundle::serve(os::Fd(kSocketFd)));
}

tl::expected<StartedJob, StartFailure> start_job(const std::vector<std::string>& argv,
                                                 const std::function<Result<pid_t>()>& fork_as_job) {
  std::optional<int> exit_code;
  return fork_job(argv, fork_as_job, exit_code).map_error([&](const Error& error) {
    return StartFailure{error.message, exit_code};
  });
}

}  // namespace inspan::job_process
