// Runs an external program, such as a site's own script, to its end, and captures its output.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::os {

struct ProgramResult {
  int code = 0;
  std::string output;
  std::string error_text;  // The last line of standard error with secrets redacted, or else the exit code in words.
};

// Runs a program with `input` as its standard input. Fails as `not_found` if the program could not be started, and as
// `failed` if its output is larger than 8MB. The program and its descendants are killed when `limit` passes, when
// `stop` is requested, and when this process ends; see ScopedProcess.
Result<ProgramResult> run_program(const std::vector<std::string>& argv, const std::string& input, Duration limit,
                                  const std::stop_token& stop);

}  // namespace inspan::os
