// Turns a task's `commands` into one command line for its shell.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace inspan::agent {

// Returns a command line that runs the commands in one shell, in order, until one fails. `shell` is an absolute path.
std::vector<std::string> shell_argv(const std::string& shell, const std::vector<std::string>& commands,
                                    const std::optional<std::string>& stop_signal);

}  // namespace inspan::agent
