// Formats a run's metrics as tables with sparklines.
#pragma once

#include <string>

#include "protocol/api/metrics.h"

namespace inspan::cli {

std::string metrics_text(const api::RunMetrics& run);

}  // namespace inspan::cli
