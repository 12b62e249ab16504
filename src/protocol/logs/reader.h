// Random access to a log. A log has no index: a place in it is found by bisection, since positions, offsets and times
// all grow from frame to frame.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "protocol/logs/segments.h"

namespace inspan::logs {

inline constexpr std::int64_t kMaxFrameSize = kFrameHeaderSize + kMaxFramePayload;

// A frame's place in its log, without its payload.
struct FramePlace {
  std::int64_t position = 0;
  std::int64_t offset = 0;
  std::int64_t end_offset = 0;
  Time time;
};

// Contiguous output, and the offset of its first byte.
struct OutputRange {
  std::int64_t offset = 0;
  std::string bytes;
};

// A reader sees the segments that the log had when the reader was opened. The log must outlive it.
class Reader {
 public:
  using IsEarlyEnough = std::function<bool(const FramePlace&)>;

  static Result<Reader> open(const ReadableLog& log);

  // Returns the last frame that is early enough, if any is. Every frame before such a frame must be early enough too.
  Result<std::optional<FramePlace>> seek(const IsEarlyEnough& is_early_enough) const;

  // Returns a frame that begins at `position` or shortly before it. This is quicker than `seek`.
  Result<std::optional<FramePlace>> seek_near(std::int64_t position) const;

  // Returns the offset at which the output that is stored before `position` ends.
  Result<std::int64_t> output_before(std::int64_t position = INT64_MAX) const;

  // Reads on from the frame at `position`, which moves forward if that frame was dropped. The result begins with a
  // whole frame and may end with part of one. It is empty at the end of the log.
  Result<std::string> read(std::int64_t& position) const;

  // Returns the first output that is stored at `offset` or later, up to the next gap.
  Result<OutputRange> read_output(std::int64_t offset, std::size_t max_bytes) const;

 private:
  Reader(const ReadableLog& log, std::vector<std::int64_t> starts) : log_(&log), starts_(std::move(starts)) {}

  Result<std::optional<FramePlace>> first_frame(std::int64_t segment) const;
  Result<std::optional<FramePlace>> resynchronize(std::int64_t segment, std::int64_t position) const;

  const ReadableLog* log_;
  std::vector<std::int64_t> starts_;
};

// Removes the first frame from `from`, which begins at `position` of a log, and advances the position. A frame that
// could not be at that position is not taken.
inline std::optional<Frame> take_frame_at(std::string_view& from, std::int64_t& position) {
  constexpr Time kLatestTime{std::chrono::years(8000)};
  std::string_view rest = from;
  const std::optional<Frame> frame = take_frame(rest);
  if (!frame || frame->source == Source::gap || frame->offset < 0 || frame->offset > position ||
      frame->bytes.size() > kMaxFramePayload || frame->time < Time() || frame->time > kLatestTime)
    return std::nullopt;
  position += std::ssize(from) - std::ssize(rest);
  from = rest;
  return frame;
}

}  // namespace inspan::logs
