#include "agent/node/health_checks.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include <boost/algorithm/string/trim.hpp>

#include "agent/attempt/processes.h"
#include "agent/container/client.h"
#include "agent/container/engine.h"
#include "agent/disk/work_folders.h"
#include "agent/jobs/supervisor_process.h"
#include "agent/link/identity.h"
#include "agent/node/discover.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "protocol/session/sockets.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

CheckResult with_outcome(CheckResult result, const Result<>& outcome) {
  if (!outcome) result.failure = outcome.error().message;
  return result;
}

// Adds a disk's reading to the result, and fails if the disk is read-only or full. The error has no figures, since the
// server stores and announces each change of its text.
Result<> add_disk(const std::string& use, const std::string& path, bool has_failed, CheckResult& result) {
  INSPAN_TRY(reading, read_disk(path));
  reading.disk.uses = {use};
  result.disks.push_back(reading);
  if (reading.is_read_only) return fail(ErrorKind::failed, "its {} disk ({}) is read-only", use, path);
  if (policy::level_of(reading.disk, has_failed) != policy::DiskLevel::full) return {};
  return fail(ErrorKind::no_space, "its {} disk ({}) is {}", use, path,
              policy::lacks_inodes(reading.disk) ? "out of inodes" : "full");
}

Result<> require_program(const char* name) {
  const std::string path = os::sibling_program(name);
  return ::access(path.c_str(), X_OK) == 0 ? Result<>() : os::system_failure("run", path);
}

Result<> examine_engine(const std::string& socket, const std::string& data_folder,
                        const std::vector<DiskReading>& known, bool has_failed, CheckResult& result) {
  INSPAN_CHECK(require_program("inspan-init"));
  // The HealthMonitor's own time limit covers this call.
  INSPAN_CHECK(container::call(socket, {.path = "version"}));
  std::vector<std::string> roots;
  roots.reserve(known.size());
  for (const DiskReading& reading : known) roots.push_back(reading.disk.path);
  if (roots.empty()) {
    INSPAN_TRY(facts, container::engine_facts(socket, data_folder + "/engine", attempts_path(data_folder)));
    roots = {facts.root, facts.containerd_root.value_or("")};
  }
  for (const std::string& root : roots) {
    // An agent in a container of its own may not see the engine's folders, or see them read-only.
    const Result<DiskReading> seen = read_disk(root);
    if (seen && (!seen->is_read_only || !known.empty())) INSPAN_CHECK(add_disk("engine", root, has_failed, result));
  }
  return {};
}

Result<> await_trial(const attempt::Folder& folder, const attempt::Launch& launch) {
  INSPAN_CHECK(make_work_root(os::parent_of(launch.record.work_folder)));
  INSPAN_TRY(process, spawn_supervisor(folder, launch, [] { return true; }));
  NewsReader news{.fifo = std::move(process.news)};
  while (news.drain()) session::ready_within(news.fifo, POLLIN, 1s);
  const Result<Progress> last = read_json<Progress>(folder.ending());
  if (!last || !last->ending)
    return fail(ErrorKind::failed, "{}", news.error_message.empty() ? "its supervisor died" : news.error_message);
  // An image without a shell is no fault of the pod that runs it.
  if (last->ending->culprit != Culprit::node) return {};
  return fail(ErrorKind::failed, "{}", last->ending->detail);
}

// Appends one read to `text`, of which only the end is kept. Returns whether there may be more.
bool read_some(const os::Fd& pipe, std::string& text) {
  constexpr std::size_t kMaxKept = 4096;
  std::array<char, 4096> bytes{};
  const ssize_t count = TEMP_FAILURE_RETRY(::read(pipe.get(), bytes.data(), bytes.size()));
  text.append(bytes.data(), std::max<ssize_t>(count, 0));
  text.erase(0, text.size() - std::min(text.size(), kMaxKept));
  return count > 0;
}

std::string last_line(std::string text) {
  constexpr std::size_t kMaxLength = 300;
  boost::trim(text);
  return text.substr(text.rfind('\n') + 1, kMaxLength);
}

constexpr const char* kMarkVariable = "INSPAN_HEALTH_AGENT";

// Kills a health script's processes by their variable. That finds those that have left the script's process group, as
// `timeout` and `setsid` make them do.
void kill_marked_processes() {
  for (const pid_t pid : attempt::marked_processes(fmt::format("{}={}", kMarkVariable, ::getpid())))
    ::kill(pid, SIGKILL);
}

}  // namespace

CheckResult check_disks(const std::string& use, const std::vector<std::string>& folders, bool has_failed) {
  CheckResult result;
  Result<> outcome = use == "work" ? make_work_root(folders.front()) : Result<>();
  for (const std::string& folder : folders) {
    if (&folder != &folders.front() && !os::exists(folder)) continue;
    const Result<> own = add_disk(use, folder, has_failed, result).and_then([&] { return try_writing(folder); });
    if (outcome) outcome = own;
  }
  return with_outcome(std::move(result), outcome);
}

CheckResult check_programs() {
  return with_outcome({}, require_program(kSupervisorProgram));
}

CheckResult check_engine(const std::optional<std::string>& socket, const std::string& data_folder,
                         const std::vector<DiskReading>& known, bool has_failed) {
  if (!socket) return {.engine = container::find_engine().value_or(std::nullopt)};
  CheckResult result;
  const Result<> outcome = examine_engine(*socket, data_folder, known, has_failed, result);
  return with_outcome(std::move(result), outcome);
}

CheckResult run_trial(const attempt::Folder& folder, const attempt::Launch& launch) {
  std::ignore = os::remove_tree(folder.path);
  const Result<> outcome = await_trial(folder, launch);
  for (const std::string& path : {folder.path, launch.record.work_folder}) std::ignore = os::remove_tree(path);
  return outcome ? CheckResult() : CheckResult{.failure = "a trial job did not start: " + outcome.error().message};
}

CheckResult HealthScript::run(const std::map<std::string, std::string>& variables) {
  return with_outcome({}, run_command(variables));
}

Result<> HealthScript::run_command(const std::map<std::string, std::string>& variables) {
  // A new run waits for the processes of a killed one, so that runs that are stuck in a driver do not pile up.
  for (std::string ignored; killed_output_;) {
    kill_marked_processes();
    if (!session::ready_within(killed_output_, POLLIN, 1s) || is_cancelled_)
      return fail(ErrorKind::failed, "its health check did not finish within {}, and cannot be killed",
                  to_text(timeout_));
    if (!read_some(killed_output_, ignored)) killed_output_.close();
  }
  std::map<std::string, std::string> environment = os::environment();
  environment.erase(kTokenVariable);
  environment[kMarkVariable] = std::to_string(::getpid());
  for (const auto& [name, value] : variables) environment[name] = value;
  INSPAN_TRY(output, os::make_pipe());
  INSPAN_TRY(status, os::make_pipe());
  // The agent ignores SIGCHLD, so the exit code comes through a pipe. The last command kills what the check has left.
  INSPAN_TRY(
      pid, os::spawn({.argv = {"/bin/sh", "-c", R"(/bin/sh -c "$1" 3>&-; echo $? >&3; kill -s KILL 0)", "sh", command_},
                      .environment = environment,
                      .descriptors = {-1, output.write.get(), output.write.get(), status.write.get()},
                      .own_session = true}));
  output.write.close();
  status.write.close();

  std::string said;
  const auto deadline = os::Steady::now() + timeout_;
  for (std::array<pollfd, 2> pipes{{{status.read.get(), POLLIN, 0}, {output.read.get(), POLLIN, 0}}};
       pipes[0].revents == 0;) {
    if (is_cancelled_ || os::Steady::now() >= deadline) {
      ::kill(-pid, SIGKILL);
      kill_marked_processes();
      killed_output_ = std::move(output.read);
      return fail(ErrorKind::failed, "its health check did not finish within {}", to_text(timeout_));
    }
    ::poll(pipes.data(), pipes.size(), 100);
    if (pipes[1].revents != 0 && !read_some(output.read, said)) pipes[1].fd = -1;
  }
  // A pipe holds 16 such reads.
  for (int reads = 0; reads < 16 && session::ready_within(output.read, POLLIN, Duration()); ++reads)
    read_some(output.read, said);
  std::string code;
  read_some(status.read, code);
  boost::trim(code);
  if (code == "0") return {};
  const std::string words = last_line(said);
  return fail(ErrorKind::failed, "its health check {}{}{}", code.empty() ? "was killed" : "exited with code " + code,
              words.empty() ? "" : ": ", words);
}

}  // namespace inspan::agent
