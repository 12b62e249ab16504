// Runs commands on another machine through the system's ssh, with the user's own keys and configuration.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/fleet.h"

namespace inspan::ssh {

// A machine to log in to, and optionally the jump host through which it is reached.
struct Remote {
  SshLogin login;
  std::optional<SshLogin> proxy_jump;

  // Runs a command with the descriptor `input` as its standard input, and returns its standard output. An error's
  // message is the last line that ssh or the command wrote to standard error.
  Result<std::string> run(const std::vector<std::string>& command, int input) const;

  // Runs a shell script. The script is sent on standard input, so that nothing in it shows in a process list.
  Result<std::string> run_script(const std::string& script, bool with_sudo) const;
};

}  // namespace inspan::ssh
