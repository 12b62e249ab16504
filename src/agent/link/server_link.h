// The agent's connection to its server, which is dialled again, with exponential backoff, for as long as the agent
// lives.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/link/message_sink.h"
#include "base/net/http_client.h"
#include "base/net/link.h"
#include "protocol/api/link.h"

namespace inspan::agent {

// The connection, with its control, log and sample channels. It rejects a server whose leader number is older than one
// that it has seen. All calls and events are on the event loop.
class ServerLink final : public MessageSink {
 public:
  struct Events {
    // Called for each message. An error breaks the connection. The first message is a welcome, and nothing can be sent
    // before that has come.
    std::function<Result<>(api::FromServer&)> on_message;
    net::Callback on_disconnected;
    std::function<void(const net::ChannelPtr&)> on_other_channel;  // Called for the channels of files and sessions.
    std::function<void(const Error&)> on_refused;                  // Called when the server rejects the agent's token.
  };

  ServerLink(net::Loop& loop, std::vector<net::Address> servers, const std::string& token, Events events);

  void dial();
  bool connected() const override { return welcomed_; }
  void send(const char* channel, api::FromAgent message, std::string_view bytes = {}) override;

 private:
  void on_upgraded();
  Result<> handle_message(std::string_view bytes);
  void dial_later(const std::string& reason);

  net::Loop& loop_;
  net::HttpClient client_;
  std::string token_;
  Events events_;
  std::shared_ptr<net::Link> link_;
  std::map<std::string, net::ChannelPtr> channels_;
  // These must not be used until the server is known to be the node's own.
  std::vector<net::ChannelPtr> early_channels_;
  bool welcomed_ = false;
  std::int64_t leader_ = 0;
  std::string cluster_;
  net::Timer redial_;
  Duration backoff_{};
  std::string last_warning_;
};

}  // namespace inspan::agent
