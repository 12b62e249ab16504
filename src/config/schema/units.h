// Parses sizes, numbers of cores and durations as people type them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::config {

Result<Bytes> parse_size(std::string_view text);        // Takes 512MB, 1.5GB, 8G, 8Gi or 8GiB. A bare number is GB.
Result<Millicores> parse_cores(std::string_view text);  // Takes 4 or 0.5.

// Takes 90, 15m, 1h30m, and Slurm's 4:00:00 and 1-12:00:00. A bare number is seconds. 4:00 is refused as ambiguous.
Result<Duration> parse_duration(std::string_view text);

// Parses a time as Slurm does, whose forms are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
std::optional<Duration> parse_slurm_time(std::string_view text);

// Splits a range of whole numbers, which is written FIRST..LAST or, as in Slurm, FIRST-LAST.
std::vector<std::string_view> range_bounds(std::string_view text);

}  // namespace inspan::config
