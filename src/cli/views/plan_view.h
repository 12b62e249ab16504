// What submitting a task would do, for a person to agree to.
#pragma once

#include <string>

#include "protocol/api/runs.h"

namespace inspan::cli {

std::string plan_text(const RunSpec& spec, const api::Plan& plan);

}  // namespace inspan::cli
