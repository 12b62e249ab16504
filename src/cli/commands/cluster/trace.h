// `inspan usage --trace` exports a cluster's history as the files that `inspan simulate` reads.
#pragma once

#include "cli/imports.h"

namespace inspan::cli {

// Prints one of the files. `what` is jobs, nodes or projects, and only jobs can be limited to one project.
Result<> print_trace(Client& client, const std::string& what, const std::optional<std::string>& project);

}  // namespace inspan::cli
