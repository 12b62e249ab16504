// Puts a log's frames together into lines, and passes on those that a search selects.
//
// Each stream has its own lines, so a write to stderr does not split a line of stdout. A line ends with a line feed, or
// with a carriage return that no line feed follows, so each drawing of a progress bar is a line. Lines come in the
// order in which they end.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/logs/matcher.h"
#include "protocol/logs/reader.h"

namespace inspan::logs {

// A line that is still unfinished after so much of the log is passed on in pieces. That bounds a scanner's memory, and
// how far back it must begin when it resumes.
inline constexpr std::int64_t kMaxLineSpan = 128L * 1024;

// A scanner's place in a log: the frame to read next, and for each stream the offset before which output is skipped.
struct LineCursor {
  std::int64_t position = 0;
  std::array<std::int64_t, 2> offsets{};

  static LineCursor at(std::int64_t position, std::int64_t offset) { return {position, {offset, offset}}; }
};

struct ScannedLine {
  Source source = Source::out;  // A `gap` line is a note of dropped output, which every search selects.
  std::int64_t offset = 0;
  Time time;                          // The time at which the line's end was written.
  std::string_view text;              // The text includes the line's ending, and is valid only during the sink's call.
  std::optional<std::int64_t> match;  // The offset of the first match.
  LineCursor before;                  // A scanner that resumes here passes on this line first.
};

class LineScanner {
 public:
  // A sink returns whether it wants more lines. Once it does not, the scanner is of no further use.
  using Sink = std::function<bool(const ScannedLine&)>;

  // Without a matcher, every line is selected. `gap_cause` goes into the notes of dropped output.
  LineScanner(const Reader& reader, LineCursor from, Matcher* matcher, std::string_view gap_cause, Sink sink);

  // Scans the next few hundred kilobytes. Returns false at the log's end, or when the sink wants no more.
  Result<bool> scan();

  // Passes on the lines that are unfinished.
  void flush();

  LineCursor cursor() const;
  std::int64_t position() const { return position_; }  // The position of the frame that is being scanned, or is next.
  Time time() const { return time_; }                  // The time of the last frame that was scanned.

 private:
  // The part of an unfinished line that came from one frame.
  struct Piece {
    std::size_t index = 0;  // The piece's start within the line.
    std::int64_t offset = 0;
    std::int64_t position = 0;
  };

  struct Stream {
    Source source = Source::out;
    std::int64_t skips_before = 0;
    std::string unfinished;
    std::vector<Piece> pieces;
    Time time;

    Piece piece_at(std::size_t index) const;
  };

  void skip_frames(std::string_view& frames, std::size_t buffer_index);
  void scan_frame(const Frame& frame, std::size_t buffer_index);
  void scan_whole_lines(Stream& stream, std::string_view lines, std::size_t buffer_index);
  void extend(Stream& stream, std::string_view bytes);
  void pass_on_unfinished(Stream& stream, std::size_t length, std::optional<std::size_t> match);
  void finish(Stream& stream);
  void cut(Stream& stream);
  void note_gap(const Frame& next);
  void pass_on(ScannedLine line);
  std::optional<std::size_t> find_in(std::string_view line);

  const Reader& reader_;
  Matcher* matcher_;
  std::string_view gap_cause_;
  Sink sink_;
  std::array<Stream, 2> streams_;
  std::int64_t position_;
  std::int64_t offset_ = 0;  // All output before this offset has been passed on, or is in an unfinished line.
  Time time_;
  bool has_stopped_ = false;
};

// Returns the text of a `gap` frame as a line of its own.
std::string note_in(std::string_view gap_frame);

}  // namespace inspan::logs
