// Starts a process inside a cgroup. Moving a process there through cgroup.procs takes a global lock that waits for an
// RCU grace period, often 10 ms or more, so that is the last resort.
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "agent/cgroups/cgroups.h"
#include "agent/cgroups/files.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

// What a child that could not enter its cgroup tells its parent: the index of the file that refused it, and errno.
struct EnterFailure {
  std::size_t entry = 0;
  int code = 0;
};

// Forks into a v2 cgroup with clone3. It returns a negative number before Linux 5.7, and under the seccomp filters that
// container engines use. glibc has no wrapper for clone3, so no atfork handler runs.
pid_t clone_into(const std::string& folder) {
  const Result<os::Fd> cgroup = os::open_file(folder, O_PATH | O_DIRECTORY);
  if (!cgroup) return -1;
  clone_args arguments{};
  arguments.flags = CLONE_INTO_CGROUP;
  arguments.exit_signal = SIGCHLD;
  arguments.cgroup = cgroup->get();
  return static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
}

// The child starts in the v2 folder, if there is one, and enters each v1 folder by writing 0, which means itself, to
// the `tasks` file. A thread that moves only itself does without the global lock, except on old kernels.
Result<pid_t> fork_and_enter(const std::string& v2_folder, std::vector<std::string> folders) {
  std::vector<os::Fd> entry_files;
  for (const std::string& folder : folders) {
    INSPAN_TRY(entry, os::open_file(folder + "/tasks", O_WRONLY));
    entry_files.push_back(std::move(entry));
  }
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return os::system_failure("create", "a pipe");
  const os::Fd from_child(ends[0]);
  os::Fd to_parent(ends[1]);

  pid_t pid = v2_folder.empty() ? ::fork() : clone_into(v2_folder);
  if (pid < 0 && !v2_folder.empty()) {
    INSPAN_TRY(entry, os::open_file(v2_folder + "/cgroup.procs", O_WRONLY));
    entry_files.push_back(std::move(entry));
    folders.push_back(v2_folder);
    pid = ::fork();
  }
  if (pid < 0) return os::system_failure("start", "a process");
  if (pid == 0) {
    for (std::size_t entry = 0; entry < entry_files.size(); ++entry) {
      if (TEMP_FAILURE_RETRY(::write(entry_files[entry].get(), "0", 1)) == 1) continue;
      const EnterFailure failure{entry, errno};
      TEMP_FAILURE_RETRY(::write(to_parent.get(), &failure, sizeof failure));
      ::_exit(1);
    }
    return 0;
  }
  to_parent.close();
  EnterFailure failure;
  if (TEMP_FAILURE_RETRY(::read(from_child.get(), &failure, sizeof failure)) <= 0) return pid;
  TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
  errno = failure.code;
  return os::system_failure("enter", folders[failure.entry]);
}

}  // namespace

Result<pid_t> fork_into(const Group& group) {
  const std::string& v2_folder = group.v2_folder();
  std::vector<std::string> v1_folders = folders_of(group);
  std::erase(v1_folders, v2_folder);
  return fork_and_enter(v2_folder, std::move(v1_folders));
}

}  // namespace inspan::cgroups
