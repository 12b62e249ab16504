// Parses sizes, numbers of cores and durations as people type them.
#pragma once

#include <string_view>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::config {

Result<Bytes> parse_size(std::string_view text);         // Takes 512MB, 1.5GB, 8G, 8Gi or 8GiB. A bare number is GB.
Result<Millicores> parse_cores(std::string_view text);   // Takes 4 or 0.5.
Result<Duration> parse_duration(std::string_view text);  // Takes 90, 15m or 1h30m. A bare number is seconds.

}  // namespace inspan::config
