#include "agent/link/server_link.h"

#include <algorithm>
#include <cstdlib>

#include "base/os/log.h"
#include "protocol/api/bounds.h"
#include "protocol/api/problem.h"
#include "protocol/api/routes.h"
#include "protocol/api/token.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kMinRedialDelay = 100ms;
constexpr Duration kMaxRedialDelay = 5s;

}  // namespace

ServerLink::ServerLink(net::Loop& loop, std::vector<net::Address> servers, const std::string& token, Events events)
    : loop_(loop),
      client_(loop, std::move(servers), api::fingerprint_in(token)),
      token_(token),
      events_(std::move(events)),
      redial_(loop) {}

void ServerLink::dial() {
  net::Request request{
      std::string(api::kAgentLink.method),
      api::target_of(api::kAgentLink, json::encode(api::LinkParams{api::kProtocolVersion})),
      {{"authorization", "Bearer " + token_}, {"connection", "upgrade"}, {"upgrade", api::kLinkProtocol}},
      ""};
  client_.send(std::move(request), 30s, [this](Result<net::Response> response) {
    if (!response) return dial_later("cannot reach the server: " + response.error().message);
    if (response->status == 101) return on_upgraded();
    const Error refusal = api::error_of(*response);
    // A standby has answered, so one of the servers will lead in a moment.
    if (response->headers.contains(net::kStandbyHeader)) backoff_ = std::min<Duration>(backoff_, 1s);
    if (refusal.kind == ErrorKind::unauthorized) events_.on_refused(refusal);
    dial_later(refusal.message);
  });
}

void ServerLink::on_upgraded() {
  link_ = net::Link::start(loop_, client_.upgrade(), net::Link::Role::accepts_channels);
  link_->on_channel = [this](const net::ChannelPtr& channel) {
    const std::string& name = channel->name();
    if (name != api::kControlChannel && name != api::kLogChannel && name != api::kSampleChannel) {
      return welcomed_ ? events_.on_other_channel(channel) : early_channels_.push_back(channel);
    }
    channels_[name] = channel;
    channel->on_message = [this](std::string_view bytes) {
      if (const Result<> taken = handle_message(bytes); !taken) link_->close(taken.error().message);
    };
  };
  link_->on_silence = [this] {
    client_.look_for_leader([this] {
      if (link_) link_->close("another server has taken the lead");
    });
  };
  link_->on_closed = [this](const std::string& reason) {
    channels_.clear();
    early_channels_.clear();
    link_.reset();
    welcomed_ = false;
    events_.on_disconnected();
    dial_later("disconnected from the server: " + reason);
  };
}

Result<> ServerLink::handle_message(std::string_view bytes) {
  INSPAN_TRY(message, json::decode<api::FromServer>(bytes));
  if (message.protocol != api::kProtocolVersion)
    return fail(ErrorKind::conflict, "it speaks protocol {}", message.protocol);
  if (welcomed_ == message.welcome.has_value()) return fail(ErrorKind::invalid, "its messages are out of order");
  if (message.welcome && message.welcome->cluster != cluster_) {
    cluster_ = message.welcome->cluster;
    leader_ = 0;
  }
  if (message.leader < leader_) return fail(ErrorKind::conflict, "a later server has taken charge of the cluster");
  leader_ = message.leader;
  welcomed_ = true;
  INSPAN_CHECK(events_.on_message(message));
  for (const net::ChannelPtr& channel : std::exchange(early_channels_, {})) events_.on_other_channel(channel);
  if (message.welcome && !last_warning_.empty()) log::info("connected as node {}", message.welcome->node);
  if (message.welcome) last_warning_.clear();
  // Only a connection that lasts resets the backoff. Otherwise a server that hangs up at once would be dialled in a
  // tight loop.
  if (message.welcome) redial_.set(kMaxRedialDelay, [this] { backoff_ = {}; });
  return {};
}

void ServerLink::send(const char* channel, api::FromAgent message, std::string_view bytes) {
  const auto open = channels_.find(channel);
  if (!welcomed_ || open == channels_.end()) return;
  message.leader = leader_;
  std::string encoded = api::encode_within_bounds(std::move(message));
  if (!bytes.empty()) encoded.append("\n").append(bytes);
  open->second->send(encoded);
}

void ServerLink::dial_later(const std::string& reason) {
  if (reason != std::exchange(last_warning_, reason))
    log::warn("{}; any jobs keep running while their leases last", reason);
  backoff_ = std::clamp(backoff_ * 3 / 2, kMinRedialDelay, kMaxRedialDelay);
  // The delay has jitter, so that a restarted server is not met by every agent at once.
  redial_.set(backoff_ / 2 + Duration(::arc4random() % (backoff_.count() / 2)), [this] { dial(); });
}

}  // namespace inspan::agent
