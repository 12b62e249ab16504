// The routes that read a part of a log: its extent, a range of its bytes, and lines that are selected on the server.
//
// An offset counts the bytes that a job wrote to stdout and stderr together, including any that were dropped.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/api/routes.h"

namespace inspan::api {

inline constexpr std::int64_t kMaxLogRange = 1 << 20;
inline constexpr std::int64_t kMaxLogLines = 10'000;
inline constexpr std::size_t kMaxGrepBytes = 1024;

struct LogExtentParams {
  std::string run;
  std::optional<std::string> project;
  int job = 0;
  std::optional<int> attempt;
};
INSPAN_FIELDS(LogExtentParams, run, project, job, attempt)

struct LogGap {
  std::int64_t offset = 0;
  std::int64_t length = 0;
};
INSPAN_FIELDS(LogGap, offset, length)

struct LogExtent {
  std::int64_t size = 0;  // The offset of the log's end.
  bool complete = false;  // The log will not grow.
  std::vector<LogGap> gaps;
  std::optional<std::string> gap_reason;
};
INSPAN_FIELDS(LogExtent, size, complete, gaps, gap_reason)

inline constexpr Route<LogExtentParams, None, LogExtent> kLogExtent{
    {"GET", "/api/v1/runs/{run}/logs/extent", "getLogExtent", Access::viewer,
     "How much a job has written, and which parts of that were dropped"}};

struct LogRangeParams {
  std::string run;
  std::optional<std::string> project;
  int job = 0;
  std::optional<int> attempt;
  std::int64_t offset = 0;
  std::int64_t length = kMaxLogRange;
  std::optional<std::int64_t> after_version;
};
INSPAN_FIELDS(LogRangeParams, run, project, job, attempt, offset, length, after_version)

inline constexpr const char* kSizeHeader = "inspan-size";

inline constexpr Route<LogRangeParams, None, Raw> kLogRange{
    {"GET", "/api/v1/runs/{run}/logs/range", "getLogRange", Access::viewer,
     "Up to 1MB of a job's output from any offset, as far as the next gap. Inspan-Offset says where the bytes start. "
     "With `after_version` (from Inspan-Run-Version) it waits for more output or a change to the run"}};

// The query is a request's body, since the cursor for many jobs is too long for an address.
struct LogQuery {
  int job = 0;
  bool all_jobs = false;  // Merges the lines of all jobs by time, in place of `job`.
  std::optional<int> attempt;
  std::optional<std::string> grep;  // Selects the lines that contain this literal text.
  bool ignore_case = false;
  bool errors = false;  // Selects the lines that report an error, in place of `grep`.
  std::optional<Time> since;
  std::optional<std::int64_t> tail;  // Selects the last so many of each job's selected lines.
  std::optional<std::int64_t> offset;
  std::int64_t limit = kMaxLogLines;
  bool follow = false;   // Keeps the cursor open at the end of a log that may grow, and holds back an unfinished line.
  bool partial = false;  // With `follow`, returns an unfinished line at once, and its rest later.
  std::optional<std::string> cursor;
  std::optional<std::int64_t> after_version;
};
INSPAN_FIELDS(LogQuery, job, all_jobs, attempt, grep, ignore_case, errors, since, tail, offset, limit, follow, partial,
              cursor, after_version)

struct LogLine {
  int job = 0;
  std::int64_t offset = 0;
  Time time;
  std::string stream;                 // This is stdout, stderr, or inspan for a note of dropped output.
  std::string text;                   // The text includes the line's ending. Bytes that are not UTF-8 are replaced.
  std::optional<std::string> base64;  // The exact bytes, if they are not UTF-8.
  std::optional<std::int64_t> match;  // The offset of the line's first match.
};
INSPAN_FIELDS(LogLine, job, offset, time, stream, text, base64, match)

inline constexpr const char* kNoteStream = "inspan";

struct LogLines {
  std::vector<LogLine> lines;
  std::string cursor;
  bool more = false;      // The next request has work to do at once. This answer may have no lines all the same.
  bool complete = false;  // The cursor will yield no more lines.
  // The progress of a query of one job: the offset that it has reached, and the offset of the log's end.
  std::int64_t scanned = 0;
  std::int64_t size = 0;
  std::int64_t version = 0;  // The run's version, for `after_version`.
};
INSPAN_FIELDS(LogLines, lines, cursor, more, complete, scanned, size, version)

inline constexpr Route<RunParams, LogQuery, LogLines> kLogLines{
    {"POST", "/api/v1/runs/{run}/logs/lines", "queryLogLines", Access::viewer,
     "The lines of one job or of all that contain a text, report an error, are recent or are the last. Repeat the "
     "query with the answer's `cursor` until `complete` is true. It changes nothing"}};

}  // namespace inspan::api
