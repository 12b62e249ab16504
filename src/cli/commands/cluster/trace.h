// `inspan usage --trace`: a cluster as the files that `inspan simulate` reads.
#pragma once

#include "client/client.h"

namespace inspan::cli {

// `what` is jobs, nodes or projects. Only jobs can be those of one project.
Result<> print_trace(Client& client, const std::string& what, const std::optional<std::string>& project);

}  // namespace inspan::cli
