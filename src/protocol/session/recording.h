// Copies the terminal output of a run on a terminal into its job's log.
//
// The command of such a run is a session. Its process is started like any other session's, on the host or in a
// container. But the first message on its socket passes it two descriptors: the caller's connection, and a pipe that
// the supervisor reads as the job's standard output.
#pragma once

#include <string_view>

#include "base/os/file.h"
#include "base/os/process.h"

namespace inspan::session {

// Returns the pipe for the log. Its reading end is non-blocking, like those of a job's own output.
Result<os::Pipe> make_log_pipe();

// Returns a socket on which to serve the session in place of `connection`. The socket's first message carries both
// descriptors.
Result<os::Fd> attach_log(const os::Fd& connection, const os::Fd& log);

// The session process's end of a recording.
class Recorder {
 public:
  // Replaces `socket` with the caller's connection if the socket came from `attach_log`. Otherwise nothing will be
  // recorded.
  explicit Recorder(os::Fd& socket);

  // Writes output to the log. It blocks while the pipe is full, as a job's own write would. An empty piece marks the
  // end of the output.
  void record(std::string_view shown);

 private:
  os::Fd log_;
  bool holds_return_ = false;  // The last piece ended in a carriage return, which a line feed may follow.
};

}  // namespace inspan::session
