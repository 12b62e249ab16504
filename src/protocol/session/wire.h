// What the two ends of a session say to each other: a stream of frames, each a kind, a length and so many bytes.
// Whatever lies between them passes the stream on unread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan::session {

enum class Kind : std::uint8_t {
  // The caller's request: a port, or a command with perhaps a terminal before it.
  port = 1,  // a number
  terminal,  // a number for its size, and then TERM
  command,   // arguments, each ended by a zero byte; none for the shell
  line,      // or a line for the shell
  sftp,      // or nothing, for a server of that protocol
  tunnel,    // or a port's number. The job answers with an empty one, and then both speak as lanes.h says

  // Data. An empty frame ends its stream.
  input,
  output,
  errors,

  taken,   // a number: so many more bytes of data have been passed on
  resize,  // a number

  // The job's last frame, after which the caller hangs up. From a caller, an empty `exit` before its request says that
  // the run ends with this command, whose output then goes into the job's log too.
  exit,    // a number
  failure  // a sentence
};

// A side sends no more data while so much is not yet `taken`. Each can therefore always read on, and a resize or a
// hang-up never waits behind data that nobody reads.
inline constexpr std::size_t kWindow = 1 << 20;
inline constexpr std::size_t kLargestPiece = 1 << 16;

struct Frame {
  Kind kind = Kind::failure;
  std::string bytes;

  bool is_data() const { return kind >= Kind::input && kind <= Kind::errors; }
};

std::string frame(Kind kind, std::string_view bytes);

inline constexpr std::size_t kNumberSize = 4;
std::string number(std::uint32_t value);
std::uint32_t number_in(std::string_view bytes);  // at their start; 0 if they are too few

std::string pack_arguments(const std::vector<std::string>& argv);
std::vector<std::string> unpack_arguments(std::string_view bytes);

class FrameReader {
 public:
  // Gives the frames that these bytes complete.
  Result<std::vector<Frame>> add(std::string_view bytes);

 private:
  std::string unfinished_;
};

}  // namespace inspan::session
