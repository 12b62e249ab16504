// Carries out `inspan apply` and `inspan delete` for project files.
#pragma once

#include "cli/imports.h"
#include "config/task/task.h"
#include "term/prompt.h"

namespace inspan::cli {

Result<int> apply_projects(Client& client, const config::Projects& projects, const ConfirmOptions& confirm_options,
                           bool create = true);

}  // namespace inspan::cli
