// The agent's connection to its server, which it dials again for as long as it lives.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/net/http_client.h"
#include "base/net/link.h"
#include "protocol/api/link.h"

namespace inspan::agent {

class Uplink {
 public:
  struct Events {
    // An error breaks the connection. The first message is a welcome, and nothing can be sent before it is accepted.
    std::function<Result<>(api::FromServer&)> on_message;
    net::Callback on_disconnected;
    std::function<void(const net::ChannelPtr&)> on_other_channel;  // files and sessions
    std::function<void(const Error&)> on_refused;                  // the server will not have this agent
  };

  Uplink(net::Loop& loop, std::vector<net::Address> servers, const std::string& token, Events events);

  void dial();
  bool connected() const { return welcomed_; }

  // Dropped while there is no connection.
  void send(const char* channel, api::FromAgent message, std::string_view bytes = {});

 private:
  void on_upgraded();
  Result<> take(std::string_view bytes);
  void dial_later(const std::string& reason);

  net::Loop& loop_;
  net::HttpClient client_;
  std::string token_;
  Events events_;
  std::shared_ptr<net::Link> link_;
  std::map<std::string, net::ChannelPtr> channels_;
  std::vector<net::ChannelPtr> early_channels_;  // not to be used until the server is known to be ours
  bool welcomed_ = false;
  std::int64_t leader_ = 0;
  std::string cluster_;
  net::Timer redial_;
  Duration pause_{};
  std::string last_complaint_;
};

}  // namespace inspan::agent
