// The caller's end of a session that runs a command in a job, connected to this process's standard streams.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::session {

struct CallOptions {
  std::vector<std::string> argv;  // Empty to run the shell.
  bool terminal = false;          // Asks for a pseudo-terminal with our TERM and our terminal's size.
  bool input = true;              // If false, the command's standard input is empty.
  int resized = -1;       // A non-blocking descriptor that has a byte to read when our terminal's size has changed.
  bool recorded = false;  // Marks the command of a run on a terminal, whose output also goes into the job's log.
};

// Runs the command, and returns its exit code once all its output is written. Returns nullopt if the session was cut
// off before that. SIGPIPE must be ignored; if the reader of our output has left, the exit code is that of SIGPIPE.
Result<std::optional<int>> call(os::Fd socket, const CallOptions& options);

}  // namespace inspan::session
