#include "agent/supervisor/py_spy.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <ranges>
#include <utility>
#include <vector>

#include "agent/attempt/proc_files.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "protocol/session/sockets.h"

namespace inspan::supervisor {
namespace {

constexpr std::size_t kMaxDumpBytes = 128 << 10;

// Returns the process's id in its own PID namespace, which is the last number in the line NSpid.
pid_t innermost_pid(pid_t pid) {
  const std::string status = attempt::read_proc(pid, "status");
  const std::size_t line = status.find("\nNSpid:");
  if (line == std::string::npos) return pid;
  return static_cast<pid_t>(attempt::number_in(status.substr(status.rfind('\t', status.find('\n', line + 1)))));
}

// A relative folder is skipped, since the supervisor's working folder is not the administrator's choice.
std::optional<std::string> py_spy_of_node() {
  const std::string folders = os::variable("PATH").value_or("/usr/local/bin:/usr/bin");
  for (const auto folder : std::views::split(folders, ':')) {
    std::string path = std::string(folder.begin(), folder.end()) + "/py-spy";
    if (!folder.empty() && path.starts_with('/') && ::access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace

Result<PySpy> PySpy::start_in_job(attempt::Runtime& runtime, const attempt::Process& process, bool in_container) {
  // The job's commands may have activated an environment, or have named an interpreter in one.
  std::string folders = attempt::variable_of(process.pid, "PATH").value_or("/usr/local/bin:/usr/bin");
  if (!process.argv.empty() && process.argv.front().find('/') != std::string::npos)
    folders += ":" + os::parent_of(process.argv.front());
  const std::vector<std::string> argv{"/bin/sh", "-c", R"(PATH=$0:$PATH; exec py-spy dump --nonblocking --pid "$1")",
                                      folders, std::to_string(in_container ? innermost_pid(process.pid) : process.pid)};
  INSPAN_TRY(ends, session::socket_pair());
  INSPAN_CHECK(os::write_all(ends.first.get(), "a session",
                             session::frame(session::Kind::command, session::pack_arguments(argv))));
  INSPAN_CHECK(runtime.start_helper(job_process::JobHelper::session, std::move(ends.second)));
  PySpy spy;
  spy.source_ = std::move(ends.first);
  spy.frames_.emplace();
  return spy;
}

Result<PySpy> PySpy::start_on_node(pid_t pid) {
  const std::optional<std::string> program = py_spy_of_node();
  if (!program) return fail(ErrorKind::not_found, "the node has no py-spy");
  INSPAN_TRY(pipe, os::make_pipe());
  INSPAN_TRY(child, os::spawn({.argv = {*program, "dump", "--nonblocking", "--pid", std::to_string(pid)},
                               .descriptors = {-1, pipe.write.get(), -1},
                               .own_session = true}));
  ::fcntl(pipe.read.get(), F_SETFL, O_NONBLOCK);
  PySpy spy;
  spy.source_ = std::move(pipe.read);
  spy.pidfd_ = os::watch_process(child).value_or(os::Fd());
  return spy;
}

// The runtime reaps the supervisor's children, and a session's helper ends its command when the socket closes.
PySpy::~PySpy() {
  if (pidfd_) ::syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGKILL, nullptr, 0);
}

bool PySpy::read() {
  std::array<char, 16 << 10> buffer{};
  const ssize_t count = ::read(source_.get(), buffer.data(), buffer.size());
  if (count <= 0) return !session::would_block(count);
  const std::string_view bytes(buffer.data(), count);
  if (frames_) {
    const Result<std::vector<session::Frame>> frames = frames_->add(bytes);
    if (!frames) return true;
    for (const session::Frame& frame : *frames) {
      if (frame.kind == session::Kind::exit || frame.kind == session::Kind::failure) return true;
      if (frame.kind == session::Kind::output) output_ += frame.bytes;
    }
  } else {
    output_ += bytes;
  }
  return output_.size() >= kMaxDumpBytes;
}

}  // namespace inspan::supervisor
