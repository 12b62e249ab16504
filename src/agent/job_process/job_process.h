// What runs as the job does, on the host or in a container. All of it links statically, so it uses no NSS.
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

enum class Errand : std::uint8_t {
  session,  // exec, or a forwarded port
  files     // putting uploads in place, or reading outputs
};

// In a process of its own that already has the job's account, folder and `environ`.
[[noreturn]] void serve(Errand errand, os::Fd socket);

struct StartFailure {
  std::string detail;
  std::optional<int> exit_code;  // as a shell would give, where it is the command that is at fault
};

struct Started {
  pid_t pid = 0;
  std::array<os::Fd, 2> output;  // its stdout and stderr, which do not block
};

// `fork_as_job` is fork(), but gives 0 only in a child that has the job's account, folder and `environ`. An error in
// the child is reported like one in the parent.
tl::expected<Started, StartFailure> start_job(const std::vector<std::string>& argv,
                                              const std::function<Result<pid_t>()>& fork_as_job);

}  // namespace inspan::job_process
