// Formats a plan, which says what submitting a task would do, for the user to confirm.
#pragma once

#include <string>

#include "protocol/api/runs.h"

namespace inspan::cli {

std::string plan_text(const RunSpec& spec, const api::Plan& plan);

}  // namespace inspan::cli
