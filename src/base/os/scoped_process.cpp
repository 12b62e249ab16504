#include "base/os/scoped_process.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <set>
#include <sstream>
#include <string_view>
#include <thread>
#include <tuple>

#include "base/os/process.h"

namespace inspan::os {
namespace {

constexpr std::string_view kWatchdogFlag = "--watchdog-of";
constexpr int kSocket = 3;
constexpr int kGraceMilliseconds = 2000;
constexpr int kMaxScans = 100;

// Adds to `tree` the processes that are in the session or whose parent is in `tree`, and sends each new one the signal.
// Returns whether it added any.
bool add_descendants(pid_t session, std::set<pid_t>& tree, int signal) {
  const std::size_t before = tree.size();
  for (const std::string& name : list_folder("/proc").value_or(std::vector<std::string>())) {
    const auto pid = static_cast<pid_t>(std::strtol(name.c_str(), nullptr, 10));
    const std::string stat = pid > 0 ? read_file("/proc/" + name + "/stat").value_or("") : "";
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    char status = 0;
    pid_t parent = 0;
    pid_t group = 0;
    pid_t own_session = 0;
    if (!(fields >> status >> parent >> group >> own_session)) continue;
    if ((own_session == session || tree.contains(parent)) && tree.insert(pid).second) ::kill(pid, signal);
  }
  return tree.size() > before;
}

// Sends a signal to a whole process tree. The processes are stopped as they are found, so that none can fork unseen.
void signal_tree(pid_t leader, std::set<pid_t>& tree, int signal) {
  for (const pid_t pid : tree) ::kill(pid, SIGSTOP);
  int scans = 0;
  while (add_descendants(leader, tree, SIGSTOP) && scans < kMaxScans) ++scans;
  for (const int each : {signal, SIGCONT}) {
    for (const pid_t pid : tree) ::kill(pid, each);
  }
}

// Runs the watchdog: starts the program, and waits until the program ends or the socket to our parent closes.
int run_watchdog(std::vector<std::string> argv) {
  ::prctl(PR_SET_NAME, "inspan-watchdog");
  const Result<pid_t> pid = spawn({.argv = std::move(argv), .own_session = true});
  const Result<Fd> program = pid.and_then(watch_process);
  if (!program) {
    if (pid) ::kill(*pid, SIGKILL);
    std::ignore = write_all(STDERR_FILENO, "standard error", program.error().message);
    ::send(kSocket, "!", 1, MSG_NOSIGNAL);
    return 127;
  }
  // A signal that is sent to all of a service's processes must not kill the watchdog and leave the program unwatched.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) std::signal(signal, SIG_IGN);
  std::array<pollfd, 2> awaited{{{program->get(), POLLIN, 0}, {kSocket, POLLIN, 0}}};
  TEMP_FAILURE_RETRY(::poll(awaited.data(), awaited.size(), -1));
  if (awaited[0].revents != 0) return wait_for(*pid);
  std::set<pid_t> tree{*pid};
  signal_tree(*pid, tree, SIGTERM);
  ::poll(awaited.data(), 1, kGraceMilliseconds);
  signal_tree(*pid, tree, SIGKILL);
  // A program that is stuck in the kernel is not waited for.
  if (::poll(awaited.data(), 1, kGraceMilliseconds) == 1) wait_for(*pid);
  return 128 + SIGKILL;
}

}  // namespace

Result<ScopedProcess> ScopedProcess::start(std::vector<std::string> argv, std::array<int, 3> streams) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return system_failure("run", argv.front());
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  // This path works even when the executable's file has been replaced.
  argv.insert(argv.begin(), {"/proc/self/exe", std::string(kWatchdogFlag)});
  INSPAN_TRY(pid, spawn({.argv = std::move(argv),
                         .descriptors = {streams[0], streams[1], streams[2], theirs.get()},
                         .own_session = true}));
  ScopedProcess started(pid, std::move(ours), Fd());
  INSPAN_TRY(watchdog, watch_process(pid));
  started.watchdog_ = std::move(watchdog);
  return started;
}

ScopedProcess::~ScopedProcess() {
  if (!socket_) return;
  socket_.close();
  if (::waitpid(pid_, nullptr, WNOHANG) == 0) std::thread(wait_for, pid_).detach();
}

std::optional<int> ScopedProcess::finish() {
  const Fd socket = std::move(socket_);
  ::shutdown(socket.get(), SHUT_WR);
  const int code = wait_for(pid_);
  char failed = 0;
  return ::recv(socket.get(), &failed, 1, MSG_DONTWAIT) == 1 ? std::nullopt : std::optional(code);
}

void serve_if_watchdog(int argc, char** argv) {
  if (argc > 2 && argv[1] == kWatchdogFlag) ::_exit(run_watchdog({argv + 2, argv + argc}));
}

}  // namespace inspan::os
