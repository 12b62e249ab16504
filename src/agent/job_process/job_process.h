// The place where a job's process is started: `start_job` forks, and calls execvp() on the job's command. This is the
// last step of the path that agent.h lists, and both implementations of attempt/runtime.h end here. For a host job the
// caller is the supervisor (supervisor/host_runtime.cpp), and in a container it is inspan-init (init/main.cpp).
//
// The file also has the helper processes that run with a job's rights. All of this code is linked statically into
// inspan-init, so it must not use NSS.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::job_process {

// The kinds of helper process that run inside a job, with the job's account, folder and limits.
enum class JobHelper : std::uint8_t {
  session,  // Serves a session, such as `exec` or a forwarded port.
  files     // Puts uploads in place, or reads outputs.
};

// Serves the socket as that kind of helper, and then exits. The caller must be a newly forked process that already has
// the job's account, folder and `environ`.
[[noreturn]] void run_helper(JobHelper helper, os::Fd socket);

struct StartFailure {
  std::string detail;
  std::optional<int> exit_code;  // The code that a shell would give (126 or 127), if the command is at fault.
};

struct StartedJob {
  pid_t pid = 0;
  std::array<os::Fd, 2> output;  // Non-blocking pipes with the job's stdout and stderr.
};

// Starts `argv` as the job's first process, and returns once the exec has succeeded or failed. `fork_as_job` acts like
// fork(), but returns 0 only in a child that has the job's account, folder and `environ`. An error that it returns in
// the child is reported like one in the parent.
tl::expected<StartedJob, StartFailure> start_job(const std::vector<std::string>& argv,
                                                 const std::function<Result<pid_t>()>& fork_as_job);

}  // namespace inspan::job_process
