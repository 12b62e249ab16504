#include "agent/container/init_link.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <iterator>
#include <sstream>

#include "agent/attempt/processes.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::container {
namespace {

using namespace std::chrono_literals;

constexpr Duration kInitTimeout = 60s;

bool is_readable(const os::Fd& fd, Duration within) {
  pollfd watched{fd.get(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(std::max(within, 0ms).count()))) > 0;
}

// Listens on a socket in the folder. The socket is named through the folder's descriptor, since the folder's path may
// be longer than a socket's address can be.
Result<os::Fd> listen_in(const os::Fd& folder) {
  const std::string path = fmt::format("/proc/self/fd/{}/{}", folder.get(), init::kSocketName);
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  os::Fd listener(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  // Any account in the container may connect. On the host, the attempt's folder keeps the others out.
  if (::bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ::chmod(path.c_str(), 0666) != 0 || ::listen(listener.get(), 1) != 0) {
    return os::system_failure("create", "the container's socket");
  }
  return listener;
}

Result<os::Fd> accept_from(const os::Fd& listener, const std::function<bool()>& is_running) {
  for (Duration waited{}; !is_readable(listener, 1s); waited += 1s) {
    if (waited >= kInitTimeout || !is_running()) {
      return fail(ErrorKind::failed,
                  "inspan-init did not come up in the container; the engine must see the agent's files");
    }
  }
  os::Fd socket(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!socket) return os::system_failure("accept", "the container's connection");
  return socket;
}

// Returns a process's ids in each PID namespace, from the supervisor's inwards.
std::vector<pid_t> namespace_pids_of(pid_t pid) {
  constexpr std::string_view kField = "\nNSpid:";
  const std::string status = os::read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const std::size_t start = status.find(kField);
  if (start == std::string::npos) return {};
  std::istringstream numbers(status.substr(start + kField.size()));
  return {std::istream_iterator<pid_t>(numbers), {}};
}

// Returns a process's id inside the container, or 0 if the process is gone.
pid_t pid_in_container(pid_t pid, pid_t first_process) {
  const std::size_t depth = namespace_pids_of(first_process).size();
  const std::vector<pid_t> numbers = namespace_pids_of(pid);
  return depth > 0 && numbers.size() >= depth ? numbers[depth - 1] : 0;
}

std::string sanitized(const std::string& words) {
  return printable(words.substr(0, 400));
}

}  // namespace

Result<InitLink> InitLink::open(const std::string& folder, const std::function<Result<>()>& start_container,
                                const std::function<bool()>& is_running) {
  INSPAN_TRY(place, os::open_file(folder, O_PATH | O_DIRECTORY));
  INSPAN_TRY(listener, listen_in(place));
  Result<os::Fd> socket = start_container().and_then([&] { return accept_from(listener, is_running); });
  ::unlinkat(place.get(), init::kSocketName, 0);
  if (!socket) return fail(socket.error());

  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid <= 0) {
    return fail(ErrorKind::failed,
                "the agent cannot see its containers' processes; run it in the host's PID namespace");
  }
  INSPAN_TRY(process, os::watch_process(peer.pid));
  InitLink link;
  link.socket_ = std::move(*socket);
  link.process_ = std::move(process);
  link.pid_ = peer.pid;
  return link;
}

Result<init::Received<init::Report>> InitLink::next_report() {
  INSPAN_TRY(received, init::receive_report(socket_).or_else([this](const Error& /*unused*/) { hang_up(); }));
  const init::Report& report = received.message;
  if (report.status && !wait_status_) wait_status_ = report.status;
  if (report.largest_process.value > 0) largest_process_ = report.largest_process;
  told_to_end_ |= report.told_to_end;
  return std::move(received);
}

Result<init::Received<init::Report>> InitLink::send_and_wait(const init::Order& order) {
  INSPAN_CHECK(send(order));
  const auto deadline = os::Steady::now() + kInitTimeout;
  while (os::Steady::now() < deadline) {
    if (!is_readable(socket_, 1s)) continue;
    INSPAN_TRY(received, next_report());
    if (const init::Report& report = received.message; report.findings || report.started || report.failure)
      return std::move(received);
  }
  return fail(ErrorKind::unavailable, "the container did not answer within {}", to_text(kInitTimeout));
}

Result<init::Findings> InitLink::probe(const init::ImageProbe& request) {
  INSPAN_TRY(answer, send_and_wait({.survey = request}));
  if (!answer.message.findings) return fail(ErrorKind::failed, "{}", sanitized(answer.message.failure.value_or("")));
  return *answer.message.findings;
}

tl::expected<std::array<os::Fd, 2>, job_process::StartFailure> InitLink::start(const init::Command& command) {
  const auto failure = [](std::string detail, std::optional<int> code = {}) {
    return tl::unexpected(job_process::StartFailure{std::move(detail), code});
  };
  auto answer = send_and_wait({.command = command});
  wait_status_.reset();
  if (!answer) return failure(answer.error().message);
  if (const init::Report& report = answer->message; report.failure) {
    return failure(sanitized(*report.failure),
                   report.exit_code > 0 && report.exit_code < 256 ? report.exit_code : std::nullopt);
  }
  std::vector<os::Fd>& pipes = answer->descriptors;
  std::erase_if(pipes, [](const os::Fd& pipe) {
    struct stat status{};
    return ::fstat(pipe.get(), &status) != 0 || !S_ISFIFO(status.st_mode) ||
           ::fcntl(pipe.get(), F_SETFL, O_NONBLOCK) != 0;
  });
  if (pipes.size() != 2) return failure("the container did not hand over the job's output");
  return std::array{std::move(pipes[0]), std::move(pipes[1])};
}

void InitLink::read_reports() {
  constexpr int kMaxReportsAtOnce = 64;
  for (int taken = 0; taken < kMaxReportsAtOnce && socket_ && is_readable(socket_, 0s); ++taken)
    std::ignore = next_report();
}

bool InitLink::has_ended() const {
  return !process_ || is_readable(process_, 0s);
}

std::vector<pid_t> InitLink::processes() const {
  std::vector<pid_t> found = has_ended() ? std::vector<pid_t>() : attempt::descendants(pid_);
  // If inspan-init has ended meanwhile, its id may have gone to another process.
  return has_ended() ? std::vector<pid_t>() : found;
}

// An agent that is not root may be unable to signal a container's processes, and then inspan-init does it.
void InitLink::signal(pid_t pid, int number) const {
  if (::kill(pid, number) == 0 || errno != EPERM) return;
  if (const pid_t inside = pid_in_container(pid, pid_); inside > 1)
    std::ignore = send({.signal = init::Signal{inside, number}});
}

void InitLink::hang_up() {
  socket_.close();
  // The signal ends an inspan-init that is stopped or no longer listens.
  if (process_) ::syscall(SYS_pidfd_send_signal, process_.get(), SIGKILL, nullptr, 0);
}

}  // namespace inspan::container
