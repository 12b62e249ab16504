#include "client/network_probe.h"

#include <optional>

#include "base/net/stream.h"
#include "base/text/text.h"
#include "protocol/session/wire.h"

namespace inspan::client {
namespace {

constexpr Duration kTimeout = std::chrono::seconds(40);

// The start of a session's message when its connection is refused. Any other failure means that it never tried.
constexpr std::string_view kRefused = "nothing answers";

}  // namespace

Result<bool> shares_our_network(net::Loop& loop, net::Link& link) {
  const auto answer = std::make_shared<std::optional<Result<bool>>>();
  const auto settle = [answer](Result<bool> found) {
    if (!*answer) *answer = std::move(found);
  };
  INSPAN_TRY(listener, net::Listener::open(loop, {"127.0.0.1", 0}));
  listener->accept([settle](const net::StreamPtr& stream) {
    settle(true);
    stream->close();
  });
  const net::ChannelPtr channel = link.open(std::to_string(listener->address().port));
  channel->on_message = [settle, reader = session::FrameReader()](std::string_view message) mutable {
    for (const session::Frame& frame : reader.add(message).value_or(std::vector<session::Frame>())) {
      if (frame.kind == session::Kind::failure && !frame.bytes.starts_with(kRefused))
        settle(fail(ErrorKind::unavailable, "{}", printable(frame.bytes.substr(0, 1000))));
      // Something other than our listener has answered, or nothing has.
      settle(false);
    }
  };
  channel->on_closed = [settle] { settle(fail(ErrorKind::unavailable, "the connection to the job broke")); };
  channel->send(session::frame(session::Kind::input, ""));
  net::Timer timer(loop);
  timer.set(kTimeout, [settle] { settle(fail(ErrorKind::unavailable, "the job did not answer")); });
  loop.run_until([&] { return answer->has_value(); });
  channel->close();
  return **answer;
}

}  // namespace inspan::client
