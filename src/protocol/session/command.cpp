#include "protocol/session/command.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>

#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::session {
namespace {

constexpr int kCannotRun = 126;
constexpr int kNotFound = 127;

[[noreturn]] void run_child(const Program& program, const std::array<int, 3>& streams,
                            const std::optional<Terminal>& terminal) {
  ::setsid();
  for (int fd = 0; fd < 3; ++fd) ::dup2(streams.at(fd), fd);
  if (terminal) {
    ::ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    ::setenv("TERM", terminal->type.c_str(), 1);
  }
  for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::closefrom(STDERR_FILENO + 1);
  ::_exit(program());
}

Result<Command> fork_command(const Program& program, const std::array<int, 3>& streams,
                             const std::optional<Terminal>& terminal, Command ours) {
  ours.pid = ::fork();
  if (ours.pid < 0) return os::system_failure("start", "a process in the job");
  if (ours.pid == 0) run_child(program, streams, terminal);
  for (const os::Fd* end : {&ours.input, &ours.output, &ours.errors}) {
    if (*end) ::fcntl(end->get(), F_SETFL, O_NONBLOCK);
  }
  return ours;
}

Result<Command> start_on_terminal(const Program& program, const Terminal& terminal) {
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  os::Fd master(::posix_openpt(kFlags));
  std::array<char, 64> name{};
  if (!master || ::unlockpt(master.get()) != 0 || ::ptsname_r(master.get(), name.data(), name.size()) != 0) {
    return os::system_failure("open", "a terminal in the job");
  }
  INSPAN_TRY(slave, os::open_file(name.data(), kFlags));
  resize(master, terminal.size);
  if (termios modes{}; ::tcgetattr(slave.get(), &modes) == 0) {
    modes.c_iflag |= IUTF8;
    ::tcsetattr(slave.get(), TCSANOW, &modes);
  }
  os::Fd input(::fcntl(master.get(), F_DUPFD_CLOEXEC, 0));
  return fork_command(program, {slave.get(), slave.get(), slave.get()}, terminal,
                      {.input = std::move(input), .output = std::move(master)});
}

}  // namespace

std::string shell() {
  for (const std::string& path : {os::variable("SHELL").value_or(""), std::string("/bin/bash")}) {
    const bool refuses = path.ends_with("/nologin") || path.ends_with("/false");
    if (!refuses && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return "/bin/sh";
}

Program program_of(std::vector<std::string> argv) {
  if (argv.empty()) argv.emplace_back();
  return [argv = std::move(argv)] {
    ::execvp(argv.front().c_str(), os::c_strings(argv).data());
    const Error error = os::system_failure("run", printable(argv.front().substr(0, 200))).value();
    std::ignore = os::write_all(STDERR_FILENO, "standard error", fmt::format("inspan: {}\n", error.message));
    return error.kind == ErrorKind::not_found ? kNotFound : kCannotRun;
  };
}

Result<Command> start_command(const Program& program, const std::optional<Terminal>& terminal) {
  if (terminal) return start_on_terminal(program, *terminal);
  INSPAN_TRY(in, os::make_pipe());
  INSPAN_TRY(out, os::make_pipe());
  INSPAN_TRY(err, os::make_pipe());
  return fork_command(program, {in.read.get(), out.write.get(), err.write.get()}, terminal,
                      {.input = std::move(in.write), .output = std::move(out.read), .errors = std::move(err.read)});
}

void resize(const os::Fd& terminal, std::uint32_t size) {
  const winsize window{.ws_row = static_cast<std::uint16_t>(size >> 16), .ws_col = static_cast<std::uint16_t>(size)};
  ::ioctl(terminal.get(), TIOCSWINSZ, &window);
}

}  // namespace inspan::session
