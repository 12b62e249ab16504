// Starts a session's command, on pipes or on a pseudo-terminal of its own.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::session {

struct Terminal {
  std::uint32_t size = 0;  // The rows are in the upper 16 bits, and the columns in the lower.
  std::string type;        // The value of TERM.
};

// A started command, with our non-blocking ends of its standard streams. On a terminal, `input` and `output` are both
// the master, and `errors` is not open.
struct Command {
  pid_t pid = 0;  // Also the id of the command's process group.
  os::Fd input;
  os::Fd output;
  os::Fd errors;
};

// The function that a forked child runs on its standard streams. It returns the exit code.
using Program = std::function<int()>;

// Returns a Program that execs `argv`. If that fails, the child prints the reason and exits with 126 or 127, as in a
// shell.
Program program_of(std::vector<std::string> argv);

std::string shell();  // Returns the account's shell, or else bash or sh.

Result<Command> start_command(const Program& program, const std::optional<Terminal>& terminal);

void resize(const os::Fd& terminal, std::uint32_t size);

}  // namespace inspan::session
