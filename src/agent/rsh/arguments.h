// The command line of inspan-rsh, which launchers write as they would for ssh or rsh.
#pragma once

#include <string>
#include <vector>

#include "base/types/result.h"

namespace inspan::rsh {

struct Arguments {
  std::string host;
  std::string command;  // for sh
  bool input = true;    // -n turns it off
};

// Every other option of ssh's is skipped, before the host or after it, and so is a user's name.
Result<Arguments> parse_arguments(const std::vector<std::string>& words);

}  // namespace inspan::rsh
