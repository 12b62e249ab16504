// Where a job runs: on the host or in a container. A supervisor drives either in the same way.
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

struct Preparation {
  Progress& progress;                // `preparing`, `pulling` and `notices` are the runtime's to fill in
  std::function<void()> publish;     // after changing it; at most about once a second
  std::function<bool()> stop_asked;  // never blocks; once it is true, give up with any error
};

struct Liveness {
  std::optional<int> status;                // of the job's first process, as waitpid gives it, once that has ended
  bool any_left = false;                    // processes of the job
  bool out_of_memory = false;               // where the group can no longer tell
  std::optional<std::string> interruption;  // what took the job away, if it was no fault of its own
};

class Runtime {
 public:
  virtual ~Runtime() = default;

  // All that comes before the job's files are put in place: its account, folder, image, container and limits.
  virtual Result<> prepare(const Preparation& preparation) = 0;

  // Has a new process serve the socket as the job would: with its account, folder, environment, limits and view of the
  // machine. It works from `prepare` until `clean_up`, also after the job has ended, and does not wait.
  virtual Result<> run_errand(job_process::Errand errand, os::Fd socket) = 0;

  // Gives the job's stdout and stderr, which do not block.
  virtual tl::expected<std::array<os::Fd, 2>, job_process::StartFailure> start() = 0;

  // From `prepare` on.
  virtual const cgroups::Group& group() const = 0;

  // Readable when `check` may have news, beside SIGCHLD; or -1.
  virtual int news_fd() const = 0;

  // Never blocks. It waits for all the supervisor's children that have ended.
  virtual Liveness check() = 0;

  // The job's and its errands', as this machine numbers them, for signals.
  virtual std::vector<pid_t> processes() const = 0;

  // To one of those.
  virtual void signal(pid_t pid, int number) = 0;

  // SIGKILL to all of them, without waiting.
  virtual void kill() = 0;

  // The most that any one of its processes that have ended held, where that is known.
  virtual std::optional<Bytes> largest_process() const = 0;

  // Called in every case, however far `prepare` got.
  virtual void clean_up() = 0;
};

}  // namespace inspan::attempt
