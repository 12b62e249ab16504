#include "server/detach.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/os/log_rotation.h"
#include "base/os/process.h"

namespace inspan::server {
namespace {

constexpr char kStarted = '+';
constexpr char kFailed = '-';

[[noreturn]] void relay_and_exit(const os::Fd& pipe, const std::string& log_path) {
  const std::string news = os::read_all(pipe, "the server's answer", kMegabyte).value_or("");
  if (news.starts_with(kStarted)) {
    fmt::print("{}", news.substr(1));
  } else {
    fmt::print(stderr, "inspan: {}\n",
               news.empty() ? "the server ended as it started; see " + log_path : news.substr(1));
  }
  std::fflush(stdout);
  ::_exit(news.starts_with(kStarted) ? 0 : 1);
}

}  // namespace

Result<StartupNotifier> StartupNotifier::detach(const std::string& log_path) {
  INSPAN_TRY(log, os::open_file(log_path, O_WRONLY | O_CREAT | O_APPEND));
  INSPAN_TRY(null, os::open_file("/dev/null", O_RDONLY));
  INSPAN_TRY(pipe, os::make_pipe());
  const pid_t child = ::fork();
  if (child < 0) return os::system_failure("start", "a process");
  if (child > 0) {
    pipe.write.close();
    relay_and_exit(pipe.read, log_path);
  }
  ::setsid();
  ::dup2(null.get(), STDIN_FILENO);
  ::dup2(log.get(), STDOUT_FILENO);
  ::dup2(log.get(), STDERR_FILENO);
  log::rotate_if_large();
  StartupNotifier notifier;
  notifier.pipe_ = std::move(pipe.write);
  return notifier;
}

void StartupNotifier::started(const std::string& message) {
  std::ignore = os::write_all(STDOUT_FILENO, "standard output", message);
  send_outcome(kStarted, message);
}

void StartupNotifier::failed(const Error& error) {
  send_outcome(kFailed, error.message);
}

void StartupNotifier::send_outcome(char outcome, const std::string& message) {
  if (pipe_) std::ignore = os::write_all(pipe_.get(), "the launcher", outcome + message);
  pipe_.close();
}

}  // namespace inspan::server
