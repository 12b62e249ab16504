// The frames in which a job's output is stored on disk and sent to the CLI.
//
// A frame has a little-endian header: 8 bytes for the offset in the job's output, 8 for the Unix time in milliseconds,
// 1 for the source and 3 for the payload's length. The payload follows.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/types/quantity.h"

namespace inspan::logs {

inline constexpr std::size_t kFrameHeaderSize = 20;
inline constexpr std::size_t kMaxFramePayload = 64UL * 1024;

// The stream that a frame comes from. A `gap` frame is inspan's own note that output was dropped; it is sent, and never
// stored.
enum class Source : std::uint8_t { out = 1, err = 2, gap = 3 };

struct Frame {
  std::int64_t offset = 0;
  Time time;
  Source source = Source::out;
  std::string_view bytes;
};

void append_frame(std::string& to, const Frame& frame);

// Removes the first frame from `from` and returns it, if a complete and valid one is there.
std::optional<Frame> take_frame(std::string_view& from);

}  // namespace inspan::logs
