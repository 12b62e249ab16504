#include "server/agents/agent_links.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/json/codec.h"
#include "base/net/link.h"
#include "base/os/log.h"
#include "core/control/nodes/leases.h"
#include "server/agents/assignment.h"
#include "server/agents/file_channel.h"
#include "server/agents/validate.h"
#include "server/store/tokens.h"

namespace inspan::server {
namespace {

constexpr const char* kCouldNotRecord = "the server could not record its news";

// An agent with a fenced job asks for its lease twice a second, so its link is closed after this many checks that find
// it silent. Silence is counted in checks and not in elapsed time, so that a stalled server does not blame its agents.
constexpr Duration kSilenceCheckInterval = std::chrono::milliseconds(500);
constexpr int kMaxSilentChecks = 6;

// Returns the runs that the hello names and that the store does not have, as after a restore.
Result<std::set<RunId>> runs_never_stored(Step& step, const Hello& hello) {
  std::set<RunId> runs;
  for (const AttemptReport& report : hello.attempts) {
    if (step.state.runs.contains(report.key.run)) continue;
    INSPAN_TRY(stored, step.db.number("SELECT id FROM runs WHERE id = ?", {report.key.run}));
    if (!stored) runs.insert(report.key.run);
  }
  return runs;
}

}  // namespace

// A channel whose messages are handed to another thread. It applies backpressure: reading is paused while too many
// bytes wait for that thread.
class InboundChannel {
 public:
  explicit InboundChannel(net::ChannelPtr from) : channel(std::move(from)) {}

  void taken(std::size_t size) {
    waiting_ += size + kOverhead;
    if (is_paused()) channel->pause();
  }

  void done(std::size_t size) {
    waiting_ -= size + kOverhead;
    if (!is_paused()) channel->resume();
  }

  bool is_paused() const { return waiting_ > kMaxQueuedBytes; }

  net::ChannelPtr channel;

 private:
  static constexpr std::size_t kOverhead = 1024;
  static constexpr std::size_t kMaxQueuedBytes = 4 << 20;

  std::size_t waiting_ = 0;
};

// One agent's connection, with its channels and the state of its lease. It lives on the event loop's thread.
class AgentLinks::AgentConnection {
 public:
  AgentConnection(AgentLinks& links, TokenId token, control::Peer peer, std::shared_ptr<net::Link> link)
      : links_(links),
        uses_(links.uses_),
        token_(token),
        peer_(std::move(peer)),
        link_(std::move(link)),
        control_(link_->open(api::kControlChannel)),
        logs_(link_->open(api::kLogChannel)),
        samples_(link_->open(api::kSampleChannel)),
        silence_timer_(uses_.loop) {
    for (const InboundChannel* inbound : {&control_, &logs_, &samples_}) {
      inbound->channel->on_message = [this](std::string_view message) {
        silent_checks_ = 0;
        if (const Result<> taken = handle_message(message); !taken) close("it sent nonsense: " + taken.error().message);
      };
      inbound->channel->on_closed = [this] { close("it closed a channel"); };
    }
    send(control_, {.welcome = api::Welcome{uses_.cluster.id, peer_.node, true}});
    const net::ChannelPtr files = link_->open(api::kFileChannel);
    files->on_closed = [this] { close("its file channel ended"); };
    serve_file_channel(uses_.loop, uses_.files, peer_.node, files);
    // On a slow network, a request for the lease can wait for long behind a checkpoint.
    files->on_message = [this, take = std::move(files->on_message)](std::string_view message) {
      silent_checks_ = 0;
      take(message);
    };
  }

  net::ChannelPtr open(const std::string& name) { return link_->open(name); }
  void close(const std::string& reason) { link_->close(reason); }
  void send_control(std::string_view encoded) const { control_.channel->send(encoded); }
  void watch(const AttemptKey& key) { send(samples_, {.watch = key}); }
  bool has_given_leases() const { return lease_grant_.has_value(); }
  bool awaits_lease_ack() const { return awaits_lease_ack_; }

  void set_lease_grant(control::LeaseGrant grant) {
    awaits_lease_ack_ = lease_grant_ && lease_grant_->length != grant.length;
    lease_grant_ = grant;
    renew_lease();
  }

 private:
  void renew_lease() {
    if (lease_grant_ && asked_at_ && uses_.is_leader())
      send(control_, {.lease = LeaseRenewal{*asked_at_, lease_grant_->length, lease_grant_->thaws}});
  }

  void handle_lease_request(const LeaseRequest& request) {
    asked_at_ = request.sent_at;
    awaits_lease_ack_ = false;
    request.is_frequent ? check_silence_later() : silence_timer_.cancel();
    if (request.has_renewed && lease_grant_ && lease_grant_->thaws && !std::exchange(has_renewed_, true))
      uses_.engine.post([peer = peer_](Step& step) { control::on_lease_taken(step.state, peer); });
    // The renewal is posted to the event loop, so that it comes after any order of the engine's to hang up.
    links_.with_connection(peer_.link, [](AgentConnection& connection) { connection.renew_lease(); });
  }

  void check_silence_later() {
    silence_timer_.set(kSilenceCheckInterval, [this] {
      // While the server does not read the agent's requests, it cannot miss them.
      silent_checks_ = control_.is_paused() ? 0 : silent_checks_ + 1;
      if (silent_checks_ < kMaxSilentChecks) return check_silence_later();
      close("no word for " + to_text(kSilenceCheckInterval * kMaxSilentChecks));
    });
  }

  void send(const InboundChannel& on, api::FromServer message) {
    message.leader = uses_.cluster.leader;
    message.pace = sample_interval_ = links_.sample_interval();
    on.channel->send(json::encode(message));
  }

  // Counts a message as queued, and returns the function to call, from any thread, once the message has been dealt
  // with. That function can send an answer.
  auto completion_for(InboundChannel AgentConnection::* inbound, std::size_t size) {
    (this->*inbound).taken(size);
    return [&links = links_, link = peer_.link, inbound, size](std::optional<api::FromServer> answer) {
      links.with_connection(link, [inbound, size, answer = std::move(answer)](AgentConnection& connection) {
        (connection.*inbound).done(size);
        if (answer) connection.send(connection.*inbound, *answer);
      });
    };
  }

  void handle_hello(Hello hello, std::size_t size) {
    const auto offer = [&links = links_, link = peer_.link](std::optional<control::LeaseGrant> grant) {
      if (grant)
        links.with_connection(link, [grant](AgentConnection& connection) { connection.set_lease_grant(*grant); });
    };
    auto apply_hello = [peer = peer_, token = token_, hello = std::move(hello), offer](Step& step) -> Result<> {
      // The agent's token may have been revoked since it connected.
      if (!store::token_by_id(step.db, token).value_or(std::nullopt)) {
        control::on_link_revoked(step.state, peer.link);
        return {};
      }
      INSPAN_TRY(never_stored, runs_never_stored(step, hello));
      const std::optional<control::LeaseGrant> interim = control::interim_lease_grant(step.state, peer.node);
      control::on_hello(step.state, peer, hello, step.now, never_stored);
      if (control::lease_grant(step.state, peer)) offer(interim);
      return {};
    };
    // When the callback runs, the orders to kill replaced attempts are already on their way, ahead of any renewal that
    // would thaw those attempts.
    uses_.engine.commit(
        std::move(apply_hello), [&engine = uses_.engine, &links = links_, peer = peer_, offer,
                                 done = completion_for(&AgentConnection::control_, size)](const Result<>& committed) {
          if (committed) offer(control::lease_grant(engine.committed(), peer));
          if (!committed)
            links.with_connection(peer.link, [](AgentConnection& connection) { connection.close(kCouldNotRecord); });
          done(std::nullopt);
        });
  }

  Result<> handle_message(std::string_view bytes) {
    const std::size_t line_end = std::min(bytes.find('\n'), bytes.size());
    INSPAN_TRY(message, json::decode<api::FromAgent>(bytes.substr(0, line_end)));
    if (message.protocol != api::kProtocolVersion || message.leader != uses_.cluster.leader) {
      return fail(ErrorKind::invalid, "a message is for another protocol or leader");
    }
    INSPAN_CHECK(validate_message(message, os::now()));
    if (message.log) {
      const auto done = completion_for(&AgentConnection::logs_, bytes.size());
      uses_.logs.deliver({peer_.node, *message.log, std::string(bytes.substr(std::min(line_end + 1, bytes.size()))),
                          [done](api::LogAck stored) { done(api::FromServer{.log_stored = stored}); }});
    } else if (message.samples) {
      const auto done = completion_for(&AgentConnection::samples_, bytes.size());
      uses_.samples.deliver(
          {peer_.node, std::move(*message.samples), [done] { done(api::FromServer{.samples_stored = true}); }});
    } else if (message.gauges) {
      uses_.gauges.put(peer_.node, std::move(*message.gauges), sample_interval_);
    } else if (message.lease) {
      handle_lease_request(*message.lease);
    } else if (message.hello) {
      handle_hello(std::move(*message.hello), bytes.size());
    } else {
      uses_.engine.post([peer = peer_, report = std::move(*message.report),
                         done = completion_for(&AgentConnection::control_, bytes.size())](Step& step) {
        control::on_report(step.state, peer, report, step.now);
        done(std::nullopt);
      });
    }
    return {};
  }

  AgentLinks& links_;
  const Dependencies& uses_;
  TokenId token_;
  control::Peer peer_;
  std::shared_ptr<net::Link> link_;
  InboundChannel control_;
  InboundChannel logs_;
  InboundChannel samples_;
  net::Timer silence_timer_;
  int silent_checks_ = 0;
  Duration sample_interval_{};  // The interval that the agent was last told.
  std::optional<control::LeaseGrant> lease_grant_;
  std::optional<Duration> asked_at_;  // When the agent last asked for a lease, on its own clock.
  bool has_renewed_ = false;
  // An agent acknowledges a lease of a new length by asking again as soon as it has passed that lease on.
  bool awaits_lease_ack_ = false;
};

net::ChannelPtr AgentLinks::open_channel(const std::string& node, const std::string& name) {
  const auto link = link_by_node_.find(node);
  const auto connection = link == link_by_node_.end() ? connections_.end() : connections_.find(link->second);
  return connection == connections_.end() ? nullptr : connection->second->open(name);
}

void AgentLinks::accept(const Token& token, net::Upgraded connection) {
  last_link_ = last_link_.next();
  const control::Peer peer{token.subject, token.fleet.value_or(""), last_link_};
  // A node has only one connection. Otherwise a connection that never says hello could outlive its token.
  with_connection(std::exchange(link_by_node_[peer.node], peer.link),
                  [](AgentConnection& older) { older.close("the node has connected again"); });
  const auto link = net::Link::start(uses_.loop, std::move(connection), net::Link::Role::opens_channels);
  connections_[peer.link] = std::make_shared<AgentConnection>(*this, token.id, peer, link);
  link->on_closed = [this, peer](const std::string& reason) {
    log::info("the agent of {} is disconnected: {}", peer.node, reason);
    const bool had_leases = connections_.extract(peer.link).mapped()->has_given_leases();
    if (const auto last = link_by_node_.find(peer.node); last != link_by_node_.end() && last->second == peer.link)
      link_by_node_.erase(last);
    uses_.gauges.forget(peer.node);
    uses_.engine.post([peer, had_leases](Step& step) {
      control::on_link_lost(step.state, peer, step.now);
      if (had_leases) control::on_leasing_link_closed(step.state, peer, step.now);
    });
  };
}

void AgentLinks::with_connection(LinkId link, std::function<void(AgentConnection&)> use) {
  uses_.loop.post([this, link, use = std::move(use)] {
    if (const auto connection = connections_.find(link); connection != connections_.end()) use(*connection->second);
  });
}

// Lengthens the sample interval as the cluster grows, so that the server gets about `kBatchesEachSecond` batches a
// second at most. It is worked out again once a second, or after a burst of orders.
void AgentLinks::update_sample_interval(const control::State& state, const control::StepResult& outcome) {
  using namespace std::chrono_literals;
  constexpr std::size_t kBatchesEachSecond = 2000;
  constexpr Duration kMaxSampleInterval = 1min;
  // A burst of orders may be over within the second, and then no later step would count it.
  constexpr std::size_t kBurst = kBatchesEachSecond / 4;
  for (const control::Dispatch& dispatch : outcome.dispatches) orders_since_update_ += dispatch.orders.attempts.size();
  if (os::Steady::now() < interval_valid_until_ && orders_since_update_ < kBurst) return;
  orders_since_update_ = 0;
  interval_valid_until_ = os::Steady::now() + 1s;
  std::size_t senders = 0;
  for (const auto& [name, node] : state.nodes) senders += std::max<std::size_t>(node.attempts.size(), 1);
  sample_interval_ = std::clamp<Duration>(std::chrono::seconds(senders / kBatchesEachSecond),
                                          api::kDefaultSampleInterval, kMaxSampleInterval);
}

void AgentLinks::on_committed(const control::State& state, store::Database& db, const control::StepResult& outcome) {
  update_sample_interval(state, outcome);
  for (const control::Dispatch& dispatch : outcome.dispatches) {
    std::vector<std::string> messages;
    for (const Order& order : dispatch.orders.attempts) {
      if (order.want != DesiredState::run) continue;
      auto assignment = assignment_of(uses_.assignments, db, state, order.key);
      // The agent reconnects, and its next hello makes the server send the assignment again.
      if (!assignment)
        with_connection(dispatch.link,
                        [](AgentConnection& connection) { connection.close("the store is out of reach"); });
      messages.push_back(json::encode(
          api::FromServer{.leader = uses_.cluster.leader, .assignment = std::move(assignment).value_or(std::nullopt)}));
    }
    messages.push_back(json::encode(api::FromServer{.leader = uses_.cluster.leader, .orders = dispatch.orders}));
    with_connection(dispatch.link, [messages = std::move(messages)](const AgentConnection& connection) {
      for (const std::string& message : messages) connection.send_control(message);
    });
  }
  for (const LinkId link : outcome.hang_ups) {
    with_connection(link, [](AgentConnection& connection) { connection.close("its connection is out of date"); });
  }
}

void AgentLinks::hang_up_all() {
  uses_.loop.post([this] {
    for (const auto& [link, connection] : connections_) connection->close(kCouldNotRecord);
  });
}

void AgentLinks::announce_stop(const net::Callback& then) {
  // Neither a store that hangs nor an agent that is cut off may hold the stop up for long.
  uses_.loop.after(std::chrono::seconds(3), then);
  const auto extend = [this, then](const Result<>& committed) {
    const control::State& state = uses_.engine.committed();
    for (const auto& [name, node] : state.nodes) {
      const auto grant = committed ? control::lease_grant(state, {.node = name, .link = node.link}) : std::nullopt;
      if (grant)
        with_connection(node.link, [grant](AgentConnection& connection) { connection.set_lease_grant(*grant); });
    }
    uses_.loop.post([this, then] { await_lease_acks(then); });
  };
  uses_.engine.commit(
      [](Step& step) {
        control::on_stopping(step.state);
        return Result<>();
      },
      extend);
}

void AgentLinks::await_lease_acks(const net::Callback& then) {
  if (std::ranges::none_of(connections_, [](const auto& entry) { return entry.second->awaits_lease_ack(); }))
    return then();
  uses_.loop.after(std::chrono::milliseconds(5), [this, then] { await_lease_acks(then); });
}

void AgentLinks::watch_samples(const std::string& node, const AttemptKey& key) {
  uses_.loop.post([this, node, key] {
    if (const auto link = link_by_node_.find(node); link != link_by_node_.end()) {
      with_connection(link->second, [key](AgentConnection& connection) { connection.watch(key); });
    }
  });
}

}  // namespace inspan::server
