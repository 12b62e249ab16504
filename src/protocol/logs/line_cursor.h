// The cursor of a query for lines. It holds all of the query's progress, so the server keeps nothing between requests.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/logs/line_scanner.h"

namespace inspan::logs {

inline constexpr std::int64_t kMaxTailLines = 1'000'000;

// The progress of a query through one job's log.
struct JobCursor {
  // `seeking` goes backwards to find the start of the tail. `caught_up` is at the end of a log that may grow.
  enum class Phase : std::uint8_t { fresh, seeking, reading, caught_up, done };

  Phase phase = Phase::fresh;
  LineCursor place;
  Time time;                      // The job's next line is no older than this.
  std::int64_t lines_wanted = 0;  // The lines of the tail that are still to be found, before `seeks_before`.
  std::int64_t seeks_before = 0;
};

std::string to_text(const std::vector<JobCursor>& cursors);
Result<std::vector<JobCursor>> parse_job_cursors(std::string_view text, int jobs);

}  // namespace inspan::logs
