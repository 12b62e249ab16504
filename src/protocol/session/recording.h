// Copies what the command of a run on a terminal shows into its job's log.
//
// That command is a session. Its process is started as any other, on the host or in a container, but its socket first
// brings it the caller's connection and a pipe that the supervisor reads as the job's standard output.
#pragma once

#include <string_view>

#include "base/os/file.h"
#include "base/os/process.h"

namespace inspan::session {

// Its reading end does not block, like those of a job's own output.
Result<os::Pipe> make_log_pipe();

// Gives a socket to serve the session on, in place of the connection.
Result<os::Fd> with_log(const os::Fd& connection, const os::Fd& log);

class Recorder {
 public:
  // If the socket came from `with_log`, it is replaced by the connection. Otherwise nothing will be recorded.
  explicit Recorder(os::Fd& socket);

  // It waits while the log does, as a job that writes would. No bytes mean the end of the output.
  void record(std::string_view shown);

 private:
  os::Fd log_;
  bool holds_return_ = false;  // The last piece ended in a carriage return, which a line feed may follow.
};

}  // namespace inspan::session
