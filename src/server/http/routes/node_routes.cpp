// The routes by which nodes join, connect, are drained and are removed, and those for the SSH hosts of fleets.
#include <cmath>
#include <mutex>

#include "core/control/nodes/health.h"
#include "protocol/api/link.h"
#include "protocol/api/nodes.h"
#include "server/agents/agent_links.h"
#include "server/auth/access.h"
#include "server/auth/revocation.h"
#include "server/http/routes/edits.h"
#include "server/http/routes/routes.h"
#include "server/workers/accountant.h"

namespace inspan::server {
namespace {

Result<> check_protocol(int agents) {
  if (agents == api::kProtocolVersion) return {};
  return fail(ErrorKind::conflict, "this agent speaks protocol {} and the server (inspan {}) speaks {}; upgrade the {}",
              agents, INSPAN_VERSION, api::kProtocolVersion, agents < api::kProtocolVersion ? "agent" : "server");
}

Result<> check_fleet(const std::string& name) {
  if (name == kLocalFleet)
    return fail(ErrorKind::invalid, "the fleet '{}' is the server's own machine; choose another name", name);
  return check_name("fleet", name);
}

Result<> check_not_rented(const control::State& state, const std::string& fleet) {
  if (!state.cloud.fleets.contains(fleet)) return {};
  return fail(ErrorKind::conflict, "fleet {} rents its machines, and takes no others; choose another name", fleet);
}

Result<> create_join_token(Call& call, StoreReaders& /*unused*/, api::None /*unused*/,
                           const api::JoinTokenRequest& request, const ClusterIdentity& cluster) {
  INSPAN_CHECK(check_fleet(request.fleet));
  return commit_and_answer(call, [&call, request, &cluster](Step& step) -> Result<api::NewToken> {
    INSPAN_CHECK(check_not_rented(step.state, request.fleet));
    INSPAN_CHECK(require_unrevoked(step.db, call.token));
    const Token wanted{
        .kind = TokenKind::join, .subject = call.user.name, .fleet = request.fleet, .parent = call.token.id};
    INSPAN_TRY(token, issue_token(step, cluster, wanted, request.lasts_ms));
    record_event(step, call, "token.created", fmt::format("made join token {} for fleet {}", token.id, request.fleet));
    return token;
  });
}

Result<> join(Call& call, StoreReaders& /*unused*/, api::None /*unused*/, const api::JoinRequest& request) {
  INSPAN_CHECK(check_protocol(request.protocol));
  INSPAN_CHECK(check_name("node", request.name));
  if (request.token_hash.size() != 64) return fail(ErrorKind::invalid, "token_hash: expected a SHA-256 in hex");
  return commit_and_answer(call, [&call, request](Step& step) -> Result<> {
    INSPAN_TRY(known, store::find_token(step.db, request.token_hash));
    if (known &&
        (known->kind != TokenKind::node || known->subject != request.name || known->fleet != call.token.fleet)) {
      return fail(ErrorKind::conflict,
                  "this agent's data is that of node {0} in fleet {1}; `inspan node remove {0}` lets it join anew",
                  known->subject, known->fleet.value_or(""));
    }
    if (known) return {};
    const control::InstanceState* instance = step.state.cloud.instance_of(request.name);
    if (!call.token.for_rental) INSPAN_CHECK(check_not_rented(step.state, *call.token.fleet));
    if (call.token.for_rental && (instance == nullptr || request.name != call.token.subject))
      return fail(ErrorKind::unauthorized, "this token is only for the node {}", call.token.subject);
    // A join token must not be enough to take over a node, its jobs and their secrets.
    INSPAN_TRY(taken, store::tokens_of_node(step.db, request.name));
    if (call.token.for_rental) std::erase_if(taken, [](const Token& token) { return token.for_rental; });
    if (call.token.for_rental && !taken.empty()) return fail(ErrorKind::unauthorized, "this token has been used");
    if (!taken.empty() || step.state.nodes.contains(request.name) || (instance != nullptr && !call.token.for_rental)) {
      return fail(ErrorKind::conflict,
                  "a node named {0} exists; choose another name with --name, or run `inspan node remove {0}`",
                  request.name);
    }
    record_event(step, call, "token.created",
                 fmt::format("node {} joined fleet {} with token {}", request.name, *call.token.fleet, call.token.id));
    const Token own{
        .kind = TokenKind::node, .subject = request.name, .fleet = call.token.fleet, .created_at = step.now};
    return store::add_token(step.db, request.token_hash, own).map([](TokenId /*unused*/) {});
  });
}

// Limits new agent connections to 500 a second, with bursts of 100, by the generic cell rate algorithm (GCRA). After a
// restart every agent dials at once, and users' requests must not wait behind them all.
class ConnectRateLimiter {
 public:
  bool allow() {
    const auto now = os::Steady::now();
    const std::scoped_lock lock(mutex_);
    if (next_ > now) return false;
    next_ = std::max(next_, now - kBurst * kEmissionInterval) + kEmissionInterval;
    return true;
  }

 private:
  static constexpr Duration kEmissionInterval{2};
  static constexpr int kBurst = 100;

  std::mutex mutex_;
  os::Steady::time_point next_;
};

Result<> open_agent_link(const Call& call, StoreReaders& /*unused*/, const api::LinkParams& params, AgentLinks& links,
                         ConnectRateLimiter& limiter) {
  INSPAN_CHECK(check_protocol(params.protocol));
  if (!limiter.allow()) return fail(ErrorKind::unavailable, "the server is busy with other agents' arrival");
  call.reply.upgrade(api::kLinkProtocol, [&links, token = call.token](net::Upgraded connection) {
    links.accept(token, std::move(connection));
  });
  return {};
}

auto set_draining(bool draining) {
  return [draining](Call& call, StoreReaders& /*unused*/, const api::Named& params) {
    return commit_and_answer(call, [&call, draining, name = params.name](Step& step) -> Result<> {
      if (!draining) INSPAN_CHECK(control::on_resume_unhealthy(step.state, name, step.now));
      return control::on_drain(step.state, name, draining, call.user.name, step.now);
    });
  };
}

auto set_unisolated(bool allowed) {
  return [allowed](Call& call, StoreReaders& /*unused*/, const api::Named& params) {
    return commit_and_answer(call, [&call, allowed, name = params.name](Step& step) {
      return control::on_allow_unisolated(step.state, name, allowed, call.user.name, step.now);
    });
  };
}

Result<> price_node(Call& call, StoreReaders& /*unused*/, const api::Named& params, const api::PriceRequest& request,
                    Accountant& accountant) {
  if (request.price && (*request.price < 0 || *request.price > 1e6))
    return fail(ErrorKind::invalid, "price: expected dollars an hour, from 0 to 1000000");
  const auto price = request.price ? std::optional(Microdollars{std::llround(*request.price * 1e6)}) : std::nullopt;
  // The ledger is brought up to date first, so that the time until now is charged at the old price.
  accountant.catch_up([shared_call = call.shared_from_this(), price, name = params.name](const Result<>& /*unused*/) {
    shared_call->resume([shared_call, price, name](StoreReaders& /*unused*/) {
      return commit_and_answer(*shared_call, [shared_call, price, name](Step& step) {
        return control::on_price(step.state, name, price, shared_call->user.name, step.now);
      });
    });
  });
  return {};
}

auto set_gpu_draining(bool draining) {
  return [draining](Call& call, StoreReaders& /*unused*/, const api::GpuParams& params) {
    return commit_and_answer(call, [&call, draining, params](Step& step) {
      return control::on_drain_gpu(step.state, params.name, params.gpu, draining, call.user.name, step.now);
    });
  };
}

Result<> reset_node(Call& call, StoreReaders& /*unused*/, const api::Named& params, const api::ResetRequest& request) {
  return commit_and_answer(call, [&call, name = params.name, request](Step& step) {
    return control::on_reset(step.state, name, request.gpu, request.pause_ms, call.user.name, step.now);
  });
}

Result<> remove_node(Call& call, StoreReaders& /*unused*/, const api::RemoveNodeParams& params) {
  return commit_and_answer(call, [&call, params](Step& step) -> Result<> {
    INSPAN_TRY(tokens, store::tokens_of_node(step.db, params.name));
    const bool is_local = !tokens.empty() && tokens.front().fleet == kLocalFleet;
    const auto node = step.state.nodes.find(params.name);
    if (is_local && node != step.state.nodes.end() && node->second.connected) {
      return fail(ErrorKind::conflict, "{} is the server's own machine; start the server with --no-agent first",
                  params.name);
    }
    if (node == step.state.nodes.end() && step.state.cloud.instance_of(params.name) != nullptr)
      return control::on_remove_node(step.state, params.name, params.force, call.user.name, step.now);
    // A node that joined and never connected has only its token.
    if (node != step.state.nodes.end() || tokens.empty()) {
      INSPAN_CHECK(control::on_remove_node(step.state, params.name, params.force, call.user.name, step.now));
    }
    return store::delete_tokens(step.db, tokens);
  });
}

Result<> fleet_hosts(const Call& call, StoreReaders& store, const api::Named& params) {
  INSPAN_TRY(stored, store::find_fleet(store.state, params.name));
  return json::decode<api::FleetHosts>(stored.value_or("{}")).map([&](const api::FleetHosts& hosts) {
    call.answer(hosts);
  });
}

Result<> set_fleet_hosts(Call& call, StoreReaders& /*unused*/, const api::Named& params, const api::FleetHosts& fleet) {
  INSPAN_CHECK(check_fleet(params.name));
  return commit_and_answer(call, [&call, name = params.name, fleet](Step& step) -> Result<> {
    INSPAN_CHECK(check_not_rented(step.state, name));
    record_event(step, call, "fleet.changed", fmt::format("fleet {} has {} hosts", name, fleet.hosts.size()));
    return store::put_fleet(step.db, name, fleet.hosts.empty() ? std::nullopt : std::optional(json::encode(fleet)));
  });
}

}  // namespace

void add_node_routes(Router& router, const ClusterIdentity& cluster, AgentLinks& links, Accountant& accountant) {
  router.add(api::kJoinToken, create_join_token, cluster);
  router.add(api::kJoin, join);
  router.add(api::kAgentLink, [&links, limiter = std::make_shared<ConnectRateLimiter>()](
                                  const Call& call, StoreReaders& store, const api::LinkParams& params) {
    return open_agent_link(call, store, params, links, *limiter);
  });
  router.add(api::kDrainNode, set_draining(true));
  router.add(api::kResumeNode, set_draining(false));
  router.add(api::kAllowUnisolated, set_unisolated(true));
  router.add(api::kForbidUnisolated, set_unisolated(false));
  router.add(api::kPriceNode, price_node, accountant);
  router.add(api::kDrainGpu, set_gpu_draining(true));
  router.add(api::kResumeGpu, set_gpu_draining(false));
  router.add(api::kResetNode, reset_node);
  router.add(api::kRemoveNode, remove_node);
  router.add(api::kFleetHosts, fleet_hosts);
  router.add(api::kSetFleetHosts, set_fleet_hosts);
}

}  // namespace inspan::server
