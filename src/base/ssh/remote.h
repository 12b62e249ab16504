// Runs commands on another machine through the system's ssh, with the user's own keys and configuration.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/result.h"
#include "core/model/fleet.h"

namespace inspan::ssh {

struct Remote {
  SshLogin login;
  std::optional<SshLogin> proxy_jump;

  // Gives its standard output. An error is the last line that ssh or the command wrote to standard error.
  Result<std::string> run(const std::vector<std::string>& command, int input) const;

  // By standard input, so that nothing in it shows in a process list.
  Result<std::string> run_script(const std::string& script, bool with_sudo) const;
};

}  // namespace inspan::ssh
