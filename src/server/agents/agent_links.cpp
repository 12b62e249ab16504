#include "server/agents/agent_links.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/json/codec.h"
#include "base/net/link.h"
#include "base/os/log.h"
#include "core/control/nodes/leases.h"
#include "server/agents/assignment.h"
#include "server/agents/validate.h"
#include "server/server.h"
#include "server/store/tokens.h"

namespace inspan::server {
namespace {

constexpr const char* kCouldNotRecord = "the server could not record its news";

// A channel whose messages are handed to another thread. It applies backpressure: reading is paused while too many
// bytes wait for that thread.
class Intake {
 public:
  explicit Intake(net::ChannelPtr from) : channel(std::move(from)) {}

  void taken(std::size_t size) {
    waiting_ += size + kOverhead;
    if (waiting_ > kMostWaiting) channel->pause();
  }

  void done(std::size_t size) {
    waiting_ -= size + kOverhead;
    if (waiting_ <= kMostWaiting) channel->resume();
  }

  net::ChannelPtr channel;

 private:
  static constexpr std::size_t kOverhead = 1024;
  static constexpr std::size_t kMostWaiting = 4 << 20;

  std::size_t waiting_ = 0;
};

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

// One agent's connection, with its channels and the state of its lease. It lives on the event loop's thread.
class AgentLinks::Session {
 public:
  Session(Server& server, std::int64_t token, control::Peer peer, std::shared_ptr<net::Link> link)
      : server_(server),
        token_(token),
        peer_(std::move(peer)),
        link_(std::move(link)),
        control_(link_->open(api::kControlChannel)),
        logs_(link_->open(api::kLogChannel)),
        samples_(link_->open(api::kSampleChannel)) {
    for (const Intake* intake : {&control_, &logs_, &samples_}) {
      intake->channel->on_message = [this](std::string_view message) {
        if (const Result<> taken = take(message); !taken) close("it sent nonsense: " + taken.error().message);
      };
      intake->channel->on_closed = [this] { close("it closed a channel"); };
    }
    send(control_, {.welcome = api::Welcome{server_.cluster, peer_.node, true}});
    const net::ChannelPtr files = link_->open(api::kFileChannel);
    files->on_closed = [this] { close("its file channel ended"); };
    server_.files->serve_agent(peer_.node, files);
  }

  net::ChannelPtr open(const std::string& name) { return link_->open(name); }
  void close(const std::string& reason) { link_->close(reason); }
  void send_control(std::string_view encoded) const { control_.channel->send(encoded); }
  void watch(const AttemptKey& key) { send(samples_, {.watch = key}); }
  bool has_given_leases() const { return terms_.has_value(); }
  bool awaits_receipt() const { return awaits_receipt_; }

  void set_lease_terms(control::LeaseTerms terms) {
    awaits_receipt_ = terms_ && terms_->length != terms.length;
    terms_ = terms;
    renew_lease();
  }

 private:
  void renew_lease() {
    if (terms_ && asked_at_ && server_.links.leads())
      send(control_, {.lease = LeaseRenewal{*asked_at_, terms_->length, terms_->thaws}});
  }

  void take_lease_request(const LeaseRequest& request) {
    asked_at_ = request.sent_at;
    awaits_receipt_ = false;
    if (request.has_renewed && terms_ && terms_->thaws && !std::exchange(has_renewed_, true))
      server_.engine->tell([peer = peer_](Step& step) { control::on_lease_taken(step.state, peer); });
    // The renewal is posted to the event loop, so that it comes after any order of the engine's to hang up.
    server_.links.with_session(peer_.link, [](Session& session) { session.renew_lease(); });
  }

  void send(const Intake& on, api::FromServer message) {
    message.leader = server_.leader;
    message.pace = pace_ = server_.links.pace();
    on.channel->send(json::encode(message));
  }

  // Counts a message as queued, and returns the function to call, from any thread, once the message has been dealt
  // with. That function can send an answer.
  auto receipt(Intake Session::* intake, std::size_t size) {
    (this->*intake).taken(size);
    return [&links = server_.links, link = peer_.link, intake, size](std::optional<api::FromServer> answer) {
      links.with_session(link, [intake, size, answer = std::move(answer)](Session& session) {
        (session.*intake).done(size);
        if (answer) session.send(session.*intake, *answer);
      });
    };
  }

  void take_hello(Hello hello, std::size_t size) {
    const auto offer = [&links = server_.links, link = peer_.link](std::optional<control::LeaseTerms> terms) {
      if (terms) links.with_session(link, [terms](Session& session) { session.set_lease_terms(*terms); });
    };
    auto greet = [peer = peer_, token = token_, hello = std::move(hello), offer](Step& step) -> Result<> {
      // The agent's token may have been revoked since it connected.
      if (!store::token_by_id(step.db, token).value_or(std::nullopt)) {
        step.state.pending.hang_ups.push_back(peer.link);
        return {};
      }
      INSPAN_TRY(never_stored, runs_never_stored(step, hello));
      const std::optional<control::LeaseTerms> interim = control::interim_lease_terms(step.state, peer.node);
      control::on_hello(step.state, peer, hello, step.now, never_stored);
      if (control::lease_terms(step.state, peer)) offer(interim);
      return {};
    };
    // When the callback runs, the orders to kill replaced attempts are already on their way, ahead of any renewal that
    // would thaw those attempts.
    server_.engine->apply(std::move(greet), [&engine = *server_.engine, &links = server_.links, peer = peer_, offer,
                                             done = receipt(&Session::control_, size)](const Result<>& committed) {
      if (committed) offer(control::lease_terms(engine.committed(), peer));
      if (!committed) links.with_session(peer.link, [](Session& session) { session.close(kCouldNotRecord); });
      done(std::nullopt);
    });
  }

  Result<> take(std::string_view bytes) {
    const std::size_t line_end = std::min(bytes.find('\n'), bytes.size());
    INSPAN_TRY(message, json::decode<api::FromAgent>(bytes.substr(0, line_end)));
    if (message.protocol != api::kProtocolVersion || message.leader != server_.leader) {
      return fail(ErrorKind::invalid, "a message is for another protocol or leader");
    }
    INSPAN_CHECK(make_plausible(message, os::now()));
    if (message.log) {
      const auto done = receipt(&Session::logs_, bytes.size());
      server_.logs->deliver({peer_.node, *message.log, std::string(bytes.substr(std::min(line_end + 1, bytes.size()))),
                             [done](api::LogStored stored) { done(api::FromServer{.log_stored = stored}); }});
    } else if (message.samples) {
      const auto done = receipt(&Session::samples_, bytes.size());
      server_.samples->deliver(
          {peer_.node, std::move(*message.samples), [done] { done(api::FromServer{.samples_stored = true}); }});
    } else if (message.gauges) {
      server_.gauges.put(peer_.node, std::move(*message.gauges), pace_);
    } else if (message.lease) {
      take_lease_request(*message.lease);
    } else if (message.hello) {
      take_hello(std::move(*message.hello), bytes.size());
    } else {
      server_.engine->tell([peer = peer_, report = std::move(*message.report),
                            done = receipt(&Session::control_, bytes.size())](Step& step) {
        control::on_report(step.state, peer, report, step.now);
        done(std::nullopt);
      });
    }
    return {};
  }

  Server& server_;
  std::int64_t token_;
  control::Peer peer_;
  std::shared_ptr<net::Link> link_;
  Intake control_;
  Intake logs_;
  Intake samples_;
  Duration pace_{};  // The interval that the agent was last told.
  std::optional<control::LeaseTerms> terms_;
  std::optional<Duration> asked_at_;  // When the agent last asked for a lease, on its own clock.
  bool has_renewed_ = false;
  // An agent acknowledges a lease of a new length by asking again as soon as it has passed that lease on.
  bool awaits_receipt_ = false;
};

net::ChannelPtr AgentLinks::open_channel(const std::string& node, const std::string& name) {
  const auto link = newest_.find(node);
  const auto session = link == newest_.end() ? sessions_.end() : sessions_.find(link->second);
  return session == sessions_.end() ? nullptr : session->second->open(name);
}

void AgentLinks::accept(const Token& token, net::Upgraded connection) {
  const control::Peer peer{token.subject, token.fleet.value_or(""), ++last_link_};
  // A node has only one connection. Otherwise a connection that never says hello could outlive its token.
  with_session(std::exchange(newest_[peer.node], peer.link),
               [](Session& older) { older.close("the node has connected again"); });
  const auto link = net::Link::start(server_.loop, std::move(connection), net::Link::Role::opens_channels);
  sessions_[peer.link] = std::make_shared<Session>(server_, token.id, peer, link);
  link->on_closed = [this, peer](const std::string& reason) {
    log::info("the agent of {} is disconnected: {}", peer.node, reason);
    const bool had_leases = sessions_.extract(peer.link).mapped()->has_given_leases();
    if (const auto last = newest_.find(peer.node); last != newest_.end() && last->second == peer.link)
      newest_.erase(last);
    server_.gauges.forget(peer.node);
    server_.engine->tell([peer, had_leases](Step& step) {
      control::on_link_lost(step.state, peer, step.now);
      if (had_leases) control::on_leasing_link_closed(step.state, peer, step.now);
    });
  };
}

void AgentLinks::with_session(LinkId link, std::function<void(Session&)> use) {
  server_.loop.post([this, link, use = std::move(use)] {
    if (const auto session = sessions_.find(link); session != sessions_.end()) use(*session->second);
  });
}

// Lengthens the sample interval as the cluster grows, so that the server gets about `kBatchesEachSecond` batches a
// second at most. It is worked out again once a second, or after a burst of orders.
void AgentLinks::set_pace(const control::State& state, const control::Outcome& outcome) {
  using namespace std::chrono_literals;
  constexpr std::size_t kBatchesEachSecond = 2000;
  constexpr Duration kSlowestPace = 1min;
  // A burst of orders may be over within the second, and then no later step would count it.
  constexpr std::size_t kBurst = kBatchesEachSecond / 4;
  for (const control::Dispatch& dispatch : outcome.dispatches) orders_at_this_pace_ += dispatch.orders.attempts.size();
  if (os::Steady::now() < pace_holds_until_ && orders_at_this_pace_ < kBurst) return;
  orders_at_this_pace_ = 0;
  pace_holds_until_ = os::Steady::now() + 1s;
  std::size_t senders = 0;
  for (const auto& [name, node] : state.nodes) senders += std::max<std::size_t>(node.attempts.size(), 1);
  pace_ = std::clamp<Duration>(std::chrono::seconds(senders / kBatchesEachSecond), api::kUsualPace, kSlowestPace);
}

void AgentLinks::carry_out(const control::State& state, store::Database& db, const control::Outcome& outcome) {
  set_pace(state, outcome);
  for (const control::Dispatch& dispatch : outcome.dispatches) {
    std::vector<std::string> messages;
    for (const Order& order : dispatch.orders.attempts) {
      if (order.want != Want::run) continue;
      auto assignment = assignment_of(server_, db, state, order.key);
      // The agent reconnects, and its next hello makes the server send the assignment again.
      if (!assignment)
        with_session(dispatch.link, [](Session& session) { session.close("the store is out of reach"); });
      messages.push_back(json::encode(
          api::FromServer{.leader = server_.leader, .assignment = std::move(assignment).value_or(std::nullopt)}));
    }
    messages.push_back(json::encode(api::FromServer{.leader = server_.leader, .orders = dispatch.orders}));
    with_session(dispatch.link, [messages = std::move(messages)](const Session& session) {
      for (const std::string& message : messages) session.send_control(message);
    });
  }
  for (const LinkId link : outcome.hang_ups) {
    with_session(link, [](Session& session) { session.close("its connection is out of date"); });
  }
}

void AgentLinks::hang_up_all() {
  server_.loop.post([this] {
    for (const auto& [link, session] : sessions_) session->close(kCouldNotRecord);
  });
}

void AgentLinks::announce_stop(const net::Callback& then) {
  // Neither a store that hangs nor an agent that is cut off may hold the stop up for long.
  server_.loop.after(std::chrono::seconds(3), then);
  const auto extend = [this, then](const Result<>& committed) {
    const control::State& state = server_.engine->committed();
    for (const auto& [name, node] : state.nodes) {
      const auto terms = committed ? control::lease_terms(state, {.node = name, .link = node.link}) : std::nullopt;
      if (terms) with_session(node.link, [terms](Session& session) { session.set_lease_terms(*terms); });
    }
    server_.loop.post([this, then] { await_receipts(then); });
  };
  server_.engine->apply(
      [](Step& step) {
        control::on_stopping(step.state);
        return Result<>();
      },
      extend);
}

void AgentLinks::await_receipts(const net::Callback& then) {
  if (std::ranges::none_of(sessions_, [](const auto& entry) { return entry.second->awaits_receipt(); })) return then();
  server_.loop.after(std::chrono::milliseconds(5), [this, then] { await_receipts(then); });
}

void AgentLinks::watch_samples(const std::string& node, const AttemptKey& key) {
  server_.loop.post([this, node, key] {
    if (const auto link = newest_.find(node); link != newest_.end()) {
      with_session(link->second, [key](Session& session) { session.watch(key); });
    }
  });
}

}  // namespace inspan::server
