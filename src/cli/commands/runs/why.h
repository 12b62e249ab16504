// The rows that `inspan why` and a plan both show for a run that must wait.
#pragma once

#include "cli/imports.h"
#include "protocol/api/runs.h"

namespace inspan::cli {

// Adds rows for the run's position in the queue, its estimated start, and the changes that would start it now.
void add_forecast_rows(const api::Why& why, Table& facts);

}  // namespace inspan::cli
