// The caller's end of a session that runs a command, on this process's standard streams.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::session {

struct Calling {
  std::vector<std::string> argv;  // none for the shell
  bool terminal = false;          // with our TERM, and the size of the one that we are on
  bool input = true;              // or else the command's is empty
  int resized = -1;               // does not block, and has a byte to read when that size has changed
  bool recorded = false;          // It is the command of a run on a terminal, so its output goes into the log too.
};

// Gives the command's exit code once all its output is written, or nothing if the session was cut off before that.
// SIGPIPE must be ignored; when the reader of our output has left, the code is that signal's.
Result<std::optional<int>> call(os::Fd socket, const Calling& calling);

}  // namespace inspan::session
