// `inspan apply` and `inspan delete` for project files.
#pragma once

#include "cli/asking.h"
#include "cli/client.h"
#include "config/task.h"

namespace inspan::cli {

Result<int> apply_projects(Client& client, const config::Projects& projects, const Asking& how, bool create = true);

}  // namespace inspan::cli
