// The supervisor's end of the helper process that moves a job's files. See protocol/bundle/wire.h for their protocol.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>

#include "agent/attempt/runtime.h"
#include "base/os/system.h"

namespace inspan::supervisor {

// Starts a file helper in the job, and returns a socket that is connected to it.
Result<os::Fd> start_file_helper(attempt::Runtime& runtime);

inline constexpr const char* kPackerName = "inspan-snapshot";

// Returns whether this is a file helper on the host, or a packer. They are among a job's processes, but are not its
// own.
bool is_snapshot_process(pid_t pid);

// A timeout that waiting uses up and progress refills, so that neither silence nor a trickle can last for ever.
class StallTimeout {
 public:
  void record_progress(std::size_t bytes);

  // Waits up to 200 ms for these poll events. Fails once the timeout is used up.
  Result<> wait(int fd, short events);

 private:
  static constexpr Duration kMaxSilence = std::chrono::minutes(2);

  os::Steady::duration left_ = kMaxSilence;
};

// Returns the error for a message that the helper should not have sent.
tl::unexpected<Error> protocol_error();

// Returns the error's message, with a preface if the cause is a full disk.
std::string describe_file_error(const Error& error);

}  // namespace inspan::supervisor
