// The protocol between the two ends of a session, which is one `exec`, one forwarded connection or one tunnel into a
// job. It is a stream of frames, each with a kind, a length and that many bytes. The server and the agent relay the
// stream without parsing it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"

namespace inspan::session {

// The kind of a frame. The comments say what each kind's bytes are.
enum class Kind : std::uint8_t {
  // The caller's request is one of these kinds, except that `terminal` may come before a command.
  port = 1,  // The number of the port to connect to.
  terminal,  // A number for the terminal's size, and then TERM.
  command,   // The arguments, each ended by a zero byte. With none, the shell is run.
  line,      // A command line for the shell.
  sftp,      // No bytes. The job starts an SFTP server.
  // A port's number. The job answers with an empty `tunnel` frame, and then both speak the protocol of streams.h.
  tunnel,

  // These kinds carry data. An empty frame ends its stream.
  input,
  output,
  errors,

  taken,   // A window update, with the number of further bytes of data that have been passed on.
  resize,  // A number for the terminal's new size.

  // The job's last frame is one of these, after which the caller hangs up. From a caller, an empty `exit` before its
  // request says that the run ends with this command, whose output then also goes into the job's log.
  exit,    // The exit code, as a number.
  failure  // An error message.
};

// The flow-control window. A side sends no more data while this much has not been acknowledged with `taken`. Each side
// can therefore always keep reading, and a resize or a hang-up never waits behind data that nobody reads.
inline constexpr std::size_t kWindow = 1 << 20;
inline constexpr std::size_t kMaxPieceBytes = 1 << 16;

struct Frame {
  Kind kind = Kind::failure;
  std::string bytes;

  bool is_data() const { return kind >= Kind::input && kind <= Kind::errors; }
};

// Returns an encoded frame.
std::string frame(Kind kind, std::string_view bytes);

// A number in a frame is four big-endian bytes. `number` encodes one.
inline constexpr std::size_t kNumberSize = 4;
std::string number(std::uint32_t value);
// Decodes the number at the start, or returns 0 if there are too few bytes.
std::uint32_t number_in(std::string_view bytes);

std::string pack_arguments(const std::vector<std::string>& argv);
std::vector<std::string> unpack_arguments(std::string_view bytes);

// Splits a stream of bytes into frames.
class FrameReader {
 public:
  // Consumes more bytes, and returns the frames that they complete.
  Result<std::vector<Frame>> add(std::string_view bytes);

 private:
  std::string unfinished_;
};

}  // namespace inspan::session
