// The route for sessions, which are commands in a running job and connections to its ports. Each channel that the
// caller opens is spliced to a channel to the job's node.
#include <charconv>
#include <map>

#include <boost/range/join.hpp>

#include "protocol/api/link.h"
#include "protocol/api/problem.h"
#include "protocol/api/sessions.h"
#include "protocol/session/splice/splice.h"
#include "protocol/session/wire.h"
#include "server/agents/agent_links.h"
#include "server/http/routes/routes.h"
#include "server/http/views/run_view.h"
#include "server/workers/idle_monitor.h"

namespace inspan::server {
namespace {

// This limit is for one user, over all their connections. It is well below the number of channels that a node's
// connection has for everyone, and it bounds the memory of sessions whose readers have stalled.
constexpr std::size_t kMaxSessionsPerUser = 256;
constexpr Duration kReauthorizeInterval = std::chrono::seconds(2);

void record_session_event(Engine& engine, const Run& run, const api::SessionParams& params, const std::string& user) {
  engine.post([run, params, user](Step& step) {
    const char* action = "attached to";
    if (params.purpose == api::SessionPurpose::exec) action = "ran a command in";
    if (params.purpose == api::SessionPurpose::ssh) action = "logged in to";
    control::on_audit_event(step.state,
                            control::event_about(run, fmt::format("run.{}", name_of(params.purpose)),
                                                 fmt::format("{} job {}", action, params.job), step.now, user));
  });
}

Result<Attempt> running_attempt(StoreReaders& store, const Run& run, int job) {
  if (run.submission->origin.pod) return fail(ErrorKind::conflict, "{} is a pod; use kubectl", run.submission->name);
  INSPAN_TRY(attempt, find_attempt(store, run, job, std::nullopt));
  if (attempt && attempt->live() && attempt->progress.started_at) return std::move(*attempt);
  return fail(ErrorKind::conflict, "job {} of {} {}", job, run.submission->name,
              attempt && !attempt->live() ? "has ended" : "has not started");
}

// What all sessions share. Only the event loop's thread may count them.
struct SessionHub {
  net::Loop& loop;
  AgentLinks& links;
  IdleMonitor& idle_monitor;
  std::map<std::string, std::vector<std::weak_ptr<net::Channel>>> sessions_by_user;

  // Counts a new session, or returns false if the user has no room for another.
  bool count_session(const std::string& user, const net::ChannelPtr& channel) {
    std::vector<std::weak_ptr<net::Channel>>& own = sessions_by_user[user];
    std::erase_if(own, [](const auto& each) { return each.expired(); });
    if (own.size() >= kMaxSessionsPerUser) return false;
    own.push_back(channel);
    return true;
  }
};

// Relays the sessions of one caller's connection to the job's node. It lives on the event loop's thread.
class SessionRelay : public std::enable_shared_from_this<SessionRelay> {
 public:
  SessionRelay(SessionHub& hub, const Call& call, api::SessionParams params)
      : hub_(hub),
        context_(call.context),
        user_(call.user.name),
        request_(call.request),
        dispatch_(call.handle),
        params_(std::move(params)) {}

  void take(const net::ChannelPtr& channel) {
    std::erase_if(channels_, [](const auto& each) { return each.expired(); });
    if (!hub_.count_session(user_, channel)) {
      return session::refuse(
          *channel,
          fmt::format("a user can have no more than {} sessions and connections open at once", kMaxSessionsPerUser));
    }
    channels_.push_back(channel);
    const auto waiting = std::make_shared<PendingSession>(PendingSession{channel});
    if (params_.purpose == api::SessionPurpose::attach) {
      // The server writes the session's request itself, so the channel can only forward a port, which is what the audit
      // log says.
      std::uint16_t port = 0;
      std::from_chars(channel->name().data(), channel->name().data() + channel->name().size(), port);
      waiting->bytes = session::frame(session::Kind::port, session::number(port));
    }
    channel->pause();
    channel->on_message = [waiting](std::string_view message) { waiting->bytes += message; };
    channel->on_closed = [waiting] { waiting->closed = true; };
    authorize_session(waiting);
  }

  void mark_in_use(RunId run) {
    if (!presence_) presence_ = hub_.idle_monitor.presence_at(run);
  }

  // Authorizes the caller again every few seconds. The sessions end once the caller's token has been revoked or has
  // expired, or their role has gone.
  void schedule_reauthorization(const std::weak_ptr<net::Link>& link) {
    hub_.loop.after(kReauthorizeInterval, [self = shared_from_this(), link] {
      if (link.expired()) return self->presence_.reset();
      const net::Reply verdict([self, link](const net::Response& response, const auto& /*upgrade*/) {
        self->hub_.loop.post([self, link, denied = response.status == 401 || response.status == 403] {
          if (denied) self->end_all(link);
          if (denied || !self->is_in_use()) self->presence_.reset();
          self->schedule_reauthorization(link);
        });
      });
      const auto call = std::make_shared<Call>(self->context_, self->request_, verdict);
      call->resume([self, call](StoreReaders& store) { return self->dispatch_(*call, store); });
    });
  }

 private:
  // A session whose channel is paused while it is being authorized.
  struct PendingSession {
    net::ChannelPtr channel;
    std::string bytes;  // What the caller has sent so far, which is at most one flow-control window.
    bool closed = false;
  };

  // Closes every session. The link is closed a moment later, so that the caller first hears of each session's end, and
  // then asks why.
  void end_all(const std::weak_ptr<net::Link>& link) {
    hub_.loop.after(kReauthorizeInterval / 2, [link] {
      if (const auto open = link.lock()) open->close("its caller is no longer let in");
    });
    for (const auto& each : boost::join(channels_, node_channels_)) {
      if (const net::ChannelPtr channel = each.lock()) channel->close();
    }
  }

  // Returns whether the connection counts as use of the run. An `attach` that forwards nothing does not.
  bool is_in_use() const {
    return params_.purpose == api::SessionPurpose::ssh ||
           !std::ranges::all_of(channels_, [](const auto& each) { return each.expired(); });
  }

  // Authorizes the original request again for a new session. Since that request, a token may have been revoked, or a
  // job retried.
  void authorize_session(const std::shared_ptr<PendingSession>& waiting) {
    const net::Reply refusals([&loop = hub_.loop, waiting](const net::Response& response, const auto& upgrade) {
      if (upgrade) return;
      loop.post([waiting, error = api::error_of(response)] { session::refuse(*waiting->channel, error.message); });
    });
    const auto call = std::make_shared<Call>(context_, request_, refusals);
    call->resume([self = shared_from_this(), call, waiting](StoreReaders& store) -> Result<> {
      INSPAN_CHECK(self->dispatch_(*call, store));
      INSPAN_TRY(run, call->find_run(store, self->params_.run));
      INSPAN_TRY(attempt, running_attempt(store, run, self->params_.job));
      self->hub_.loop.post([self, waiting, run, attempt, user = call->token.subject] {
        self->connect_to_node(*waiting, run, attempt, user);
      });
      return {};
    });
  }

  void connect_to_node(PendingSession& waiting, const Run& run, const Attempt& attempt, const std::string& user) {
    if (waiting.closed) return;
    const net::ChannelPtr node_channel =
        hub_.links.open_channel(attempt.node, api::kSessionChannel + to_text(attempt.key));
    if (!node_channel) return session::refuse(*waiting.channel, fmt::format("node {} is silent", attempt.node));
    if (params_.purpose == api::SessionPurpose::exec) record_session_event(context_.engine, run, params_, user);
    mark_in_use(run.id());
    std::erase_if(node_channels_, [](const auto& each) { return each.expired(); });
    node_channels_.push_back(node_channel);
    node_channel->send(waiting.bytes);
    session::splice(waiting.channel, node_channel);
    waiting.channel->resume();
  }

  SessionHub& hub_;
  const CallContext& context_;
  const std::string user_;
  const net::Request request_;
  const std::function<Result<>(Call&, StoreReaders&)> dispatch_;
  const api::SessionParams params_;
  std::vector<std::weak_ptr<net::Channel>> channels_;
  std::vector<std::weak_ptr<net::Channel>> node_channels_;  // The channels to the job's node.
  std::shared_ptr<void> presence_;
};

Result<> open_sessions(Call& call, StoreReaders& store, api::SessionParams params, SessionHub& hub) {
  INSPAN_TRY(run, call.find_run(store, params.run));
  INSPAN_CHECK(call.require_owner(run));
  if (params.purpose == api::SessionPurpose::ssh && run.submission->user != call.user.name)
    return fail(ErrorKind::forbidden, "{} is {}'s, and only they may log in to it", run.submission->name,
                run.submission->user);
  // A session is a new process with the run's privileges.
  if (!run.state.barred.empty() && !call.user.admin)
    return fail(ErrorKind::forbidden, "{} takes no sessions: {}", run.submission->name, run.state.barred);
  if (is_final(run.state.status)) return fail(ErrorKind::conflict, "{} is over", run.submission->name);
  INSPAN_CHECK(find_attempt(store, run, params.job, std::nullopt));
  params.run = to_text(run.id());
  call.reply.upgrade(api::kLinkProtocol, [&hub, &engine = call.engine,
                                          relay = std::make_shared<SessionRelay>(hub, call, params), run, params,
                                          user = call.token.subject](net::Upgraded connection) {
    if (params.purpose == api::SessionPurpose::ssh) relay->mark_in_use(run.id());
    if (params.purpose == api::SessionPurpose::attach || params.purpose == api::SessionPurpose::ssh)
      record_session_event(engine, run, params, user);
    const auto link = net::Link::start(hub.loop, std::move(connection), net::Link::Role::accepts_channels);
    if (params.purpose == api::SessionPurpose::lifeline) {
      link->on_channel = [](const net::ChannelPtr& channel) {
        session::refuse(*channel, "a lifeline has no sessions");
      };
      link->on_closed = [&engine, id = run.id(), user](const std::string& /*reason*/) {
        engine.post([id, user](Step& step) { control::on_stop(step.state, id, DesiredState::kill, user, step.now); });
      };
      return;
    }
    link->on_channel = [relay](const net::ChannelPtr& channel) { relay->take(channel); };
    relay->schedule_reauthorization(link);
  });
  return {};
}

}  // namespace

void add_session_routes(Router& router, net::Loop& loop, AgentLinks& links, IdleMonitor& idle_monitor) {
  router.add(api::kSessions, [hub = std::make_shared<SessionHub>(SessionHub{loop, links, idle_monitor})](
                                 Call& call, StoreReaders& store, const api::SessionParams& params) {
    return open_sessions(call, store, params, *hub);
  });
}

}  // namespace inspan::server
