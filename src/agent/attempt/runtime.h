// The interface through which a supervisor (supervisor/supervise.h) runs a job, whether on the host or in a container.
// It is step 4 of the path that agent.h lists, and it has two implementations:
//   - HostRuntime (supervisor/host_runtime.cpp) calls `start_job` in the supervisor's own process.
//   - ContainerRuntime (container/container_runtime.cpp) creates a container whose first process is inspan-init
//     (init/main.cpp), and has inspan-init call `start_job`.
//
// Either way the job's process is forked and executed by `start_job`, in job_process/job_process.h.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/folder.h"
#include "agent/job_process/job_process.h"
#include "base/os/file.h"

namespace inspan::attempt {

// The means by which a slow step before the job's start reports its progress and learns that it should give up.
struct PrepareContext {
  Progress& progress;             // The runtime fills in the fields `preparing`, `pulling`, `notices` and `folder`.
  std::function<void()> publish;  // Publishes a change to `progress`. Call it at most about once a second.
  std::function<bool()> stop_requested;  // Never blocks. Once it returns true, the step should give up with any error.
};

// The state of a job's processes, as `Runtime::check` finds it.
struct RuntimeStatus {
  std::optional<int> status;   // The wait status of the job's first process, once that process has ended.
  bool any_left = false;       // Whether any process of the job is left.
  bool out_of_memory = false;  // Reports an OOM kill where the cgroup is gone and can no longer tell of it.
  std::optional<std::string> interruption;  // What took the job away, if that was no fault of its own.
};

// The place where one job runs. The supervisor owns it, and calls `prepare`, `start`, `check` until no process is left,
// and `clean_up`, all from its main thread.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // Does all that must come before the job's files are put in place: the account, folder, image, container and limits.
  virtual Result<> prepare(const PrepareContext& context) = 0;

  // Starts a helper process that serves the socket with the job's account, folder, environment, limits and view of the
  // machine. The call does not wait for the helper. It works from `prepare` until `clean_up`, even after the job has
  // ended.
  virtual Result<> start_helper(job_process::JobHelper helper, os::Fd socket) = 0;

  // Starts the job's command, and returns non-blocking pipes with its stdout and stderr.
  virtual tl::expected<std::array<os::Fd, 2>, job_process::StartFailure> start() = 0;

  // Returns the job's cgroup, which is valid from `prepare` on.
  virtual const cgroups::Group& group() const = 0;

  // Returns a descriptor that becomes readable when `check` may have a new result, or -1 if SIGCHLD is the only such
  // sign.
  virtual int poll_fd() const = 0;

  // Reaps all of the supervisor's children that have ended, and returns the job's state. It must not block.
  virtual RuntimeStatus check() = 0;

  // Returns the processes of the job and of its helpers, by their ids on the host, so that they can be signalled.
  virtual std::vector<pid_t> processes() const = 0;

  // Sends a signal to one of the processes that `processes` returned.
  virtual void signal(pid_t pid, int number) = 0;

  // Sends SIGKILL to all processes of the job and of its helpers, without waiting for them.
  virtual void kill() = 0;

  // Returns the largest resident size of any one of the job's processes that have ended, where that is known.
  virtual std::optional<Bytes> largest_process() const = 0;

  // Undoes `prepare`. The supervisor calls it in every case, however far `prepare` got.
  virtual void clean_up() = 0;
};

}  // namespace inspan::attempt
