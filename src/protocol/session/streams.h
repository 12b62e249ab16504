// The tunnel protocol, which multiplexes any number of connections to one port of a job, each as a stream of its own. A
// request to a service therefore starts no process, and the data that many requests send at one moment passes the
// server and the agent as one piece.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/file.h"

namespace inspan::session {

// The type of a tunnel message. The caller numbers the streams, and never reuses a number. Either side may close a
// stream, and a close gets no answer.
enum class StreamSignal : char {
  open = 'o',  // The job echoes this once it has connected to the port.
  data = 'd',
  taken = 't',  // A window update, with the number of further bytes that have been passed on.
  close = 'c',  // From the job, this has the number of bytes that it wrote to the connection, modulo 2^32.
};

// The flow-control window of a stream. No more data is sent while this much has not been acknowledged with `taken`.
inline constexpr std::size_t kStreamWindow = 1 << 18;

// One message of a tunnel. It is encoded as its signal, its stream, the length of its bytes, and the bytes.
struct TunnelMessage {
  StreamSignal signal = StreamSignal::data;
  std::uint32_t stream = 0;
  std::string_view bytes;
};

void append_tunnel_message(std::string& to, const TunnelMessage& message);

// Removes the first message from `bytes` and returns it. Returns nullopt while the message is incomplete, and fails if
// it is larger than a window.
Result<std::optional<TunnelMessage>> take_tunnel_message(std::string_view& bytes);

// Runs the job's end of a tunnel. It returns when the caller hangs up or, once the job has been told to stop, when no
// stream is open. `signals` is a signalfd.
void serve_tunnel(os::Fd socket, int port, const os::Fd& signals);

}  // namespace inspan::session
