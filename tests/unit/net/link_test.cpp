#include "base/net/link.h"

#include <optional>

#include "unit/loopback.h"

namespace inspan::net {
namespace {

// Two ends of a link. The far end records what each channel receives, and pauses the channel named "paused".
class Links : public OnLoopback {
 protected:
  struct FarChannel {
    ChannelPtr channel;
    std::vector<std::string> messages;
    bool is_closed = false;
  };

  void accept_link(StreamPtr stream) {
    far = Link::start(loop, {std::move(stream)}, Link::Role::accepts_channels);
    far->on_closed = [this](const std::string& reason) { far_reason = reason; };
    far->on_channel = [this](const ChannelPtr& channel) {
      FarChannel& record = arrived[channel->name()] = {channel};
      channel->on_message = [&record](std::string_view message) { record.messages.emplace_back(message); };
      channel->on_closed = [&record] { record.is_closed = true; };
      if (channel->name() == "paused") channel->pause();
    };
  }

  // Sends a message there and back on a new channel. Whatever either end could send before has then arrived.
  void round_trip(const std::string& name) {
    bool is_answered = false;
    const ChannelPtr channel = near->open(name);
    channel->on_message = [&](std::string_view /*unused*/) { is_answered = true; };
    channel->send("question");
    await([&] { return !arrived[name].messages.empty(); });
    arrived[name].channel->send("answer");
    await([&] { return is_answered; });
    channel->close();
  }

  std::map<std::string, FarChannel> arrived;
  std::shared_ptr<Link> far;
  std::optional<std::string> far_reason;
  Address address = listen([this](StreamPtr stream) { accept_link(std::move(stream)); });
  StreamPtr near_stream = dial(address);
  std::shared_ptr<Link> near = Link::start(loop, {near_stream}, Link::Role::opens_channels);
};

TEST_F(Links, APausedChannelGetsOneWindowAndHoldsUpNoOtherChannel) {
  constexpr std::size_t kMessagesInWindow = 16;
  const std::string message((1 << 16) - 4, 'x');  // With its length, this is a sixteenth of the window.
  const ChannelPtr channel = near->open("paused");
  bool is_drained = false;
  channel->on_drained = [&] { is_drained = true; };
  for (std::size_t count = 0; count < 3 * kMessagesInWindow; ++count) channel->send(message);
  const FarChannel& paused = arrived["paused"];
  await([&] { return paused.messages.size() >= kMessagesInWindow; });
  round_trip("first");
  round_trip("second");
  EXPECT_EQ(paused.messages.size(), kMessagesInWindow);
  EXPECT_EQ(channel->backlog(), 2U << 20);
  EXPECT_FALSE(is_drained);

  paused.channel->resume();
  await([&] { return is_drained && paused.messages.size() == 3 * kMessagesInWindow; });
}

TEST_F(Links, ClosingAChannelDeliversItsBacklogFirstAndLeavesTheLinkOpen) {
  const std::vector<std::string> messages{"first", "", std::string(3 << 20, 'x'), "last"};
  const ChannelPtr channel = near->open("logs");
  channel->on_closed = [] { ADD_FAILURE() << "the side that closed the channel was called back"; };
  for (const std::string& message : messages) channel->send(message);
  channel->close();
  channel->send("too late");
  await([&] { return arrived["logs"].is_closed; });
  EXPECT_TRUE(arrived["logs"].messages == messages);
  round_trip("other");
}

TEST_F(Links, AHangUpInTheMiddleOfAMessageDropsItAndClosesTheChannelsAndTheLink) {
  near->open("paused")->send(std::string(2 << 20, 'x'));
  round_trip("other");
  near_stream->close();
  await([&] { return far_reason.has_value(); });
  EXPECT_TRUE(arrived["paused"].is_closed);
  EXPECT_TRUE(arrived["paused"].messages.empty());
}

TEST_F(Links, NoMessageIsDeliveredOnceTheLinkIsClosed) {
  const ChannelPtr channel = near->open("orders");
  await([&] { return arrived["orders"].channel != nullptr; });
  int delivered = 0;
  arrived["orders"].channel->on_message = [&](std::string_view /*unused*/) {
    ++delivered;
    far->close("enough");
    EXPECT_FALSE(far_reason) << "the callback must run later, from the loop";
  };
  channel->send("one");
  channel->send("two");
  await([&] { return far_reason.has_value(); });
  EXPECT_EQ(far_reason, "enough");
  EXPECT_EQ(delivered, 1);
}

TEST_F(Links, AnOversizeMessageClosesTheLink) {
  near->open("logs")->send(std::string(kMaxMessageSize.value + 1, 'x'));
  await([&] { return far_reason.has_value(); });
  EXPECT_EQ(far_reason, "a message is larger than the limit of 16MB");
}

TEST_F(Links, APeerThatDoesNotSpeakHttp2IsDisconnected) {
  read_to_end(call(address, "GET / HTTP/1.1\r\nhost: server\r\n\r\n"));
  await([&] { return far_reason.has_value(); });
  EXPECT_EQ(far_reason, "Received bad client magic byte string");
}

}  // namespace
}  // namespace inspan::net
