// Parses the command line of inspan-rsh, which MPI launchers write as they would for ssh or rsh.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"

namespace inspan::rsh {

struct Arguments {
  std::string host;
  std::string command;  // The command line to give to sh.
  bool input = true;    // Whether standard input is forwarded. The option -n turns that off.
};

// Parses the arguments. Every option of ssh's but -n is skipped, before the host or after it, and so is a user's name.
Result<Arguments> parse_arguments(const std::vector<std::string>& words);

}  // namespace inspan::rsh
