// One attempt's log on disk: a folder of segment files that hold whole frames, each named for its position in the log.
// A position counts the log's bytes, with the frames' headers. An offset counts only the job's output.
//
// The server's copy has the same bytes at the same positions as the node's, so copying can resume anywhere and is
// idempotent. Past the quota, both copies keep the start and the end of the log and drop the middle.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/types/result.h"
#include "protocol/logs/frame.h"

namespace inspan::logs {

// The interface for reading a log, whether it is kept in a folder or in a database.
class ReadableLog {
 public:
  virtual ~ReadableLog() = default;

  virtual Result<std::vector<std::int64_t>> segment_starts() const = 0;  // In ascending order.
  virtual Result<std::int64_t> length() const = 0;

  // Reads from the segment that begins at `start`. Returns nothing if that segment has been dropped.
  virtual Result<std::string> read(std::int64_t start, std::int64_t position, std::size_t max_bytes) const = 0;
};

// Returns the starts of the segments in the middle of a log that must be dropped to keep to the quota.
std::vector<std::int64_t> past_quota(const std::vector<std::int64_t>& starts, Bytes quota);

// A log that is kept in a folder.
class Segments : public ReadableLog {
 public:
  // The folder is created when the first byte is written.
  explicit Segments(std::string folder) : folder_(std::move(folder)) {}

  const std::string& folder() const { return folder_; }
  std::string path(std::int64_t start) const;
  std::vector<std::int64_t> starts() const;  // In ascending order.
  std::int64_t end() const;

  // Returns the start of the last segment that begins at or before `position`, and the starts of all later segments.
  // All but the last segment have their final length.
  std::vector<std::int64_t> starts_from(std::int64_t position) const;

  Result<os::Fd> open_for_writing(std::int64_t start) const;

  Result<std::vector<std::int64_t>> segment_starts() const override { return starts(); }
  Result<std::int64_t> length() const override { return end(); }
  Result<std::string> read(std::int64_t start, std::int64_t position, std::size_t max_bytes) const override;

  void trim_to(Bytes quota) const;
  void drop_before(std::int64_t position) const;

 private:
  std::string folder_;
};

// Appends a job's output to a new log. It starts a new segment when the current one is full, and enforces the quota.
class Writer {
 public:
  Writer(std::string folder, Bytes quota) : segments_(std::move(folder)), quota_(quota) {}

  // Appends one frame. `bytes` may be at most kMaxFramePayload long.
  Result<> append(Source source, std::string_view bytes, Time now);

  // Writes the frame that a failed `append` has kept, at the same position. This must succeed before the next frame is
  // appended.
  Result<> retry();

  Bytes output() const { return {offset_}; }

 private:
  Segments segments_;
  Bytes quota_;
  os::Fd file_;
  std::int64_t segment_start_ = 0;
  std::int64_t position_ = 0;
  std::int64_t offset_ = 0;
  std::string unwritten_;
};

// A reader's place in a log. The offset tells the reader how much output a jump in position has skipped.
struct Cursor {
  std::int64_t position = 0;
  std::int64_t offset = 0;
};

std::string to_text(Cursor cursor);
Result<Cursor> parse_cursor(std::string_view text);

inline constexpr std::string_view kPastQuota = "the log is past its quota";

// Returns the next frames and advances the cursor. Where output was dropped, it inserts a `gap` frame that says `why`.
// The result is empty at the current end of the log.
Result<std::string> read_frames(const ReadableLog& segments, Cursor& cursor, std::string_view why = kPastQuota);

// Returns a cursor at a frame that has at least `length` of the log from there on, or at the start if the log is
// shorter.
Result<Cursor> cursor_near_end(const ReadableLog& segments, Bytes length);

// Appends the `gap` frame that tells a reader of dropped output.
void append_gap(std::string& to, Cursor cursor, std::int64_t resumes_at, Time time, std::string_view why);

}  // namespace inspan::logs
