// One attempt's log on disk: a folder of segments that hold whole frames, each named for its position in the log.
//
// The server's copy has the same bytes at the same positions as the node's, so copying can resume anywhere and is safe
// to repeat. Past the quota, both keep the start and the end of the log and drop the middle.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/os/file.h"
#include "base/types/result.h"
#include "protocol/logs/frame.h"

namespace inspan::logs {

// A log that can be read, wherever it is kept.
class Copy {
 public:
  virtual ~Copy() = default;

  virtual Result<std::vector<std::int64_t>> segment_starts() const = 0;  // in order
  virtual Result<std::int64_t> length() const = 0;

  // Empty if the segment has been dropped.
  virtual Result<std::string> read(std::int64_t start, std::int64_t position, std::size_t most) const = 0;
};

// Of a log's segments, those in its middle that must go.
std::vector<std::int64_t> past_quota(const std::vector<std::int64_t>& starts, Bytes quota);

class Segments : public Copy {
 public:
  // The folder is made with the first byte.
  explicit Segments(std::string folder) : folder_(std::move(folder)) {}

  const std::string& folder() const { return folder_; }
  std::string path(std::int64_t start) const;
  std::vector<std::int64_t> starts() const;  // in order
  std::int64_t end() const;

  // The segment that holds `position`, or last could have, and those after it. All but the last are as long as they
  // will ever be.
  std::vector<std::int64_t> starts_from(std::int64_t position) const;

  Result<os::Fd> open_for_writing(std::int64_t start) const;

  Result<std::vector<std::int64_t>> segment_starts() const override { return starts(); }
  Result<std::int64_t> length() const override { return end(); }
  Result<std::string> read(std::int64_t start, std::int64_t position, std::size_t most) const override;

  void trim_to(Bytes quota) const;
  void drop_before(std::int64_t position) const;

 private:
  std::string folder_;
};

class Writer {
 public:
  Writer(std::string folder, Bytes quota) : segments_(std::move(folder)), quota_(quota) {}

  // Takes at most kMaxFramePayload bytes.
  Result<> append(Source source, std::string_view bytes, Time now);

  // After a failure the frame is kept. This must write it, in the same place, before the next is appended.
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

// Where a reader is. The offset tells it how much output a jump in position has skipped.
struct Cursor {
  std::int64_t position = 0;
  std::int64_t offset = 0;
};

std::string to_text(Cursor cursor);
Result<Cursor> parse_cursor(std::string_view text);

inline constexpr std::string_view kPastQuota = "the log is past its quota";

// The next frames, with one of source `gap` that says `why` where output was dropped. Empty at the end of what is
// there.
Result<std::string> read_frames(const Copy& segments, Cursor& cursor, std::string_view why = kPastQuota);

// At a frame, with at least so much of the log after it, or else all.
Result<Cursor> cursor_near_end(const Copy& segments, Bytes length);

// The frame that tells a reader of output that is gone.
void append_gap(std::string& to, Cursor cursor, std::int64_t resumes_at, Time time, std::string_view why);

}  // namespace inspan::logs
