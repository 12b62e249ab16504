// Sizes, cores and durations as people type them.
#pragma once

#include <string_view>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::config {

Result<Bytes> parse_size(std::string_view text);         // 512MB, 1.5GB, 8G, 8Gi, 8GiB; a bare number is GB
Result<Millicores> parse_cores(std::string_view text);   // 4, 0.5
Result<Duration> parse_duration(std::string_view text);  // 90, 15m, 1h30m; a bare number is seconds

}  // namespace inspan::config
