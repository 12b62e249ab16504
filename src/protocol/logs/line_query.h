// Answers a query for the lines of one or several jobs' logs, a page at a time. A page takes a bounded amount of work,
// however large the logs are and however few lines are selected.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protocol/logs/line_cursor.h"

namespace inspan::logs {

struct LineQuery {
  std::optional<Matcher> matcher;
  std::optional<Time> since;
  std::optional<std::int64_t> tail;    // Selects only so many last lines of each job.
  std::optional<std::int64_t> offset;  // Starts there. It does not go with `tail`.
  bool follow = false;   // A log that may grow is not done with at its end, and its unfinished lines are held back.
  bool partial = false;  // Unfinished lines are not held back.
  std::size_t limit = 1;
};

struct JobLog {
  std::unique_ptr<ReadableLog> log;
  bool has_ended = false;
  std::string gap_cause;
  // Returns a `gap` frame if output is missing after the offset at which the stored log ends, and otherwise nothing.
  std::function<std::string(std::int64_t)> final_gap;
};

struct Line {
  int job = 0;  // The index of the job's cursor.
  Source source = Source::out;
  std::int64_t offset = 0;
  Time time;
  std::string text;
  std::optional<std::int64_t> match;
};

struct LinePage {
  std::vector<Line> lines;
  bool has_more = false;     // The next page can be asked for at once.
  bool is_complete = false;  // No later page has lines.
};

struct LineSources {
  std::function<Result<JobLog>(int job)> open;  // This is called at most once for a job, and only if it is read.
  std::function<bool()> is_out_of_time;
  Time now;
};

// Returns the next page, with the jobs' lines merged by time, and advances the cursors. There is a cursor for each job.
Result<LinePage> read_lines(LineQuery query, const LineSources& sources, std::vector<JobCursor>& cursors);

}  // namespace inspan::logs
