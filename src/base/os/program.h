// Runs a site's own program to its end.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::os {

struct Ran {
  int code = 0;
  std::string output;
  std::string complaint;  // the last line of its standard error with no secrets, or else its code
};

// Fails as `not_found` if it was never started. It is killed, with its descendants, when it takes too long, at
// `stop`, and when this process ends. See base/os/tether.h.
Result<Ran> run_program(const std::vector<std::string>& argv, const std::string& input, Duration limit,
                        const std::stop_token& stop);

}  // namespace inspan::os
