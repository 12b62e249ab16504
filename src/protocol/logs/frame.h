// A job's output as frames, on disk and on the way to the CLI.
//
// A frame is, little-endian: 8 bytes of offset in the job's output, 8 of Unix time in milliseconds, 1 for the source
// and 3 for the length, and then that many bytes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/types/quantity.h"

namespace inspan::logs {

inline constexpr std::size_t kFrameHeaderSize = 20;
inline constexpr std::size_t kMaxFramePayload = 64UL * 1024;

// `gap` is inspan's own note of what was dropped. It is sent, and never stored.
enum class Source : std::uint8_t { out = 1, err = 2, gap = 3 };

struct Frame {
  std::int64_t offset = 0;
  Time time;
  Source source = Source::out;
  std::string_view bytes;
};

void append_frame(std::string& to, const Frame& frame);

// Takes one whole frame off the front, if there is one.
std::optional<Frame> take_frame(std::string_view& from);

}  // namespace inspan::logs
