// Starts a session's command, on pipes or on a terminal of its own.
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
  std::uint32_t size = 0;  // rows in the upper half and columns in the lower
  std::string type;        // TERM
};

// Our ends, which do not block. On a terminal the first two are its master, and there is no third.
struct Command {
  pid_t pid = 0;  // also its process group
  os::Fd input;
  os::Fd output;
  os::Fd errors;
};

// What a new process does, on its standard streams. Gives its exit code.
using Program = std::function<int()>;

// One that cannot be run says so itself, and exits as it would in a shell.
Program program_of(std::vector<std::string> argv);

std::string shell();  // the account's

Result<Command> start_command(const Program& program, const std::optional<Terminal>& terminal);

void resize(const os::Fd& terminal, std::uint32_t size);

}  // namespace inspan::session
