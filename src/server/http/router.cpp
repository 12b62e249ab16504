#include "server/http/router.h"

#include <algorithm>

#include "protocol/api/problem.h"
#include "protocol/api/token.h"
#include "server/auth/access.h"

namespace inspan::server {
namespace {

// Only a store that hangs lets so many pile up, since the connection budget allows far fewer anonymous connections.
constexpr int kMaxUnchecked = 8192;
// The charge is capped, so that one large answer on a slow connection does not hold up its caller's other requests.
constexpr Bytes kMostCountedOfAnswer = kMegabyte * 8;

void refuse_for_now(const Call& call, const Error& error) {
  net::Response response = api::response_of(error);
  if (error.kind == ErrorKind::unavailable) response.headers["retry-after"] = "1";
  call.reply.send(std::move(response));
}

// Starts the call as that owner's work. The owner is also charged for the part of the answer that is not yet sent.
void start_in(Call& call, const Lane& lane) {
  call.lane = lane;
  call.reply.set_meter([&server = call.server, lane](Bytes size) {
    return server.workers->hold(lane, Held::unsent, std::min(size, kMostCountedOfAnswer));
  });
  call.start();
}

void let_in(const CallPtr& call, const Caller& caller) {
  call->reply.connection().read_body(caller.sender, [call, caller](Result<std::string> body) {
    if (!body) return refuse_for_now(*call, body.error());
    call->request.body = std::move(*body);
    start_in(*call, call->server.callers.lane_for(caller));
  });
}

}  // namespace

Router::Router() {
  for (const auto add_routes :
       {add_cluster_routes, add_submit_routes,  add_run_routes,      add_log_routes,     add_metrics_routes,
        add_node_routes,    add_renting_routes, add_user_routes,     add_project_routes, add_terms_routes,
        add_usage_routes,   add_ledger_routes,  add_overview_routes, add_page_routes,    add_file_routes,
        add_session_routes, add_restore_routes, add_pod_routes,      add_scrape_route,   add_openapi_route}) {
    add_routes(*this);
  }
}

void Router::take(Server& server, Result<net::Request> request, net::Reply reply) const {
  if (!request) return reply.send(api::response_of(request.error()));
  const auto call = std::make_shared<Call>(server, std::move(*request), std::move(reply));
  call->handle = [this](Call& again, Readers& store) { return dispatch(again, store); };
  std::string hash = api::hash_of(net::header(call->request.headers, "authorization"));
  const std::optional<Caller> known = server.callers.find(hash);
  if (known && known->era == server.admissions.era() && known->expires_at.value_or(Time::max()) > os::now())
    return let_in(call, *known);

  if (!known && server.callers.unchecked >= kMaxUnchecked)
    return refuse_for_now(*call, {ErrorKind::unavailable, "the server has too many tokens to check"});
  ++server.callers.unchecked;
  call->lane = known ? server.callers.lane_for(*known)
                     : server.callers.lane_for_stranger("tokens from " + call->reply.connection().peer());
  const auto check = [this, call, hash = std::move(hash)](Readers& store) {
    --call->server.callers.unchecked;
    if (!call->reply.connection().is_open()) return;
    call->guard([&] { return store.state.transaction([&] { return check_headers(*call, store, hash); }); });
  };
  server.workers->post(check, call->lane, Arrival::continuing);
}

Router::Match Router::match(const net::Request& request) const {
  for (const BoundRoute& route : routes_) {
    if (route.info.method != request.method) continue;
    std::optional<api::Arguments> arguments = api::match_path(route.info, request.target);
    if (!arguments) continue;
    arguments->insert(request.target.query.begin(), request.target.query.end());
    return {&route, route.info.access, std::move(*arguments)};
  }
  return {};
}

// Authorizes a request whose token the CallerCache could not vouch for, before its body is read.
Result<> Router::check_headers(Call& call, Readers& store, const std::string& token_hash) const {
  Callers& callers = call.server.callers;
  const Match found = match(call.request);
  // A route that is open to anyone has no body to read.
  if (found.access == api::Access::anyone) {
    start_in(call, callers.lane_for_stranger("strangers at " + call.reply.connection().peer()));
    return {};
  }
  const std::int64_t era = call.server.admissions.era();
  if (Result<> admitted = admit(call, store.state, found.access, found.arguments); !admitted) {
    if (admitted.error().kind == ErrorKind::unauthorized) callers.forget(token_hash);
    return admitted;
  }
  const Caller caller = Caller::of(call.token, era);
  callers.remember(token_hash, caller);
  let_in(call.shared_from_this(), caller);
  return {};
}

Result<> Router::dispatch(Call& call, Readers& store) const {
  const Match found = match(call.request);
  INSPAN_CHECK(admit(call, store.state, found.access, found.arguments));
  if (found.route != nullptr) return found.route->handle(call, store, found.arguments);
  return fail(ErrorKind::not_found, "no route takes {} {}; /api/v1/openapi.json lists them", call.request.method,
              to_text(net::Target{call.request.target.path, {}}));
}

}  // namespace inspan::server
