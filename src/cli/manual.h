// Generates man pages from the same declarations as the help.
#pragma once

#include "term/flags/command.h"

namespace inspan::cli {

// Writes one page for the program and one for each of its commands, such as inspan-run.1.
Result<> write_manual(const flags::Command& program, const std::string& folder);

}  // namespace inspan::cli
