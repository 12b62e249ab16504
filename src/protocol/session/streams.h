// A tunnel carries any number of connections to one port of a job, each in a lane of its own. So a request to a service
// starts no process, and what many of them send at one moment passes the server and the agent as one piece.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/file.h"

namespace inspan::session {

// The caller numbers the lanes, and never uses a number twice. Either side may close one, and neither answers that.
enum class Signal : char {
  open = 'o',  // which the job repeats once it is connected
  data = 'd',
  taken = 't',  // a number: so many more bytes have been passed on
  close = 'c',  // from the job, a number: how many bytes it wrote to the connection, modulo 2^32
};

// No more data is sent on a lane while so much is not yet `taken`.
inline constexpr std::size_t kLaneWindow = 1 << 18;

struct Parcel {
  Signal signal = Signal::data;
  std::uint32_t lane = 0;
  std::string_view bytes;
};

void append_parcel(std::string& to, const Parcel& parcel);

// Drops it from `bytes`. Absent while it is not whole, and an error if it is larger than a window.
Result<std::optional<Parcel>> take_parcel(std::string_view& bytes);

// The job's end. It lasts until the caller hangs up or, once the job is told to stop, until no lane is open.
void serve_tunnel(os::Fd socket, int port, const os::Fd& signals);

}  // namespace inspan::session
