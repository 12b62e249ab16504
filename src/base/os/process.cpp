#include "base/os/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace inspan::os {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> environment_strings(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> lines;
  lines.reserve(variables.size());
  for (const auto& [name, value] : variables) lines.push_back(fmt::format("{}={}", name, value));
  return lines;
}

Result<pid_t> spawn(const SpawnOptions& request) {
  const int count = static_cast<int>(request.descriptors.size());
  // The descriptors are first copied above the range being filled, so that no dup2 overwrites the source of a later
  // one.
  std::vector<Fd> sources;
  for (const int fd : request.descriptors) {
    const Fd null(fd < 0 ? ::open("/dev/null", O_RDWR | O_CLOEXEC) : -1);
    sources.emplace_back(::fcntl(fd < 0 ? null.get() : fd, F_DUPFD_CLOEXEC, count));
    if (!sources.back()) return system_failure("run", request.argv.front());
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; target < count; ++target) {
    posix_spawn_file_actions_adddup2(&actions, sources[target].get(), target);
  }
  posix_spawn_file_actions_addclosefrom_np(&actions, count);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (request.own_session ? POSIX_SPAWN_SETSID : 0));

  const auto variables = request.environment ? environment_strings(*request.environment) : std::vector<std::string>();
  const std::vector<char*> own_environment = c_strings(variables);
  pid_t pid = 0;
  const int code =
      ::posix_spawnp(&pid, request.argv.front().c_str(), &actions, &attributes, c_strings(request.argv).data(),
                     request.environment ? own_environment.data() : environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  errno = code;
  if (code != 0) return system_failure("run", request.argv.front());
  return pid;
}

Error replace_process(const std::vector<std::string>& argv) {
  ::execv(argv.front().c_str(), c_strings(argv).data());
  return system_failure("run", argv.front()).value();
}

Result<Fd> watch_process(pid_t pid) {
  Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  if (!process) return system_failure("watch process", std::to_string(pid));
  return process;
}

int exit_code_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int wait_for(pid_t child) {
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return exit_code_of(status);
}

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return system_failure("create", "a pipe");
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<Fd> memory_file(std::string_view bytes) {
  Fd file(::memfd_create("inspan", MFD_CLOEXEC));
  if (!file) return system_failure("create", "a file in memory");
  INSPAN_CHECK(write_all(file.get(), "a file in memory", bytes));
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace inspan::os
