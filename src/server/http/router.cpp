#include "server/http/router.h"

#include <algorithm>

#include "protocol/api/problem.h"
#include "protocol/api/token.h"
#include "server/auth/access.h"

namespace inspan::server {
namespace {

// Only a store that hangs lets so many pile up, since the connection budget allows far fewer anonymous connections.
constexpr int kMaxPendingChecks = 8192;
// The charge is capped, so that one large answer on a slow connection does not hold up its caller's other requests.
constexpr Bytes kMaxChargePerAnswer = kMegabyte * 8;

void refuse_with_retry_after(const Call& call, const Error& error) {
  net::Response response = api::response_of(error);
  if (error.kind == ErrorKind::unavailable) response.headers["retry-after"] = "1";
  call.reply.send(std::move(response));
}

// Starts the call as that owner's work. The owner is also charged for the part of the answer that is not yet sent.
void start_as(Call& call, const WorkOwner& work_owner) {
  call.work_owner = work_owner;
  call.reply.set_meter([&pool = call.context.request_pool, work_owner](Bytes size) {
    return pool.charge_memory(work_owner, MemoryKind::unsent, std::min(size, kMaxChargePerAnswer));
  });
  call.start();
}

void read_body_and_start(const CallPtr& call, const Caller& caller) {
  call->reply.connection().read_body(caller.sender, [call, caller](Result<std::string> body) {
    if (!body) return refuse_with_retry_after(*call, body.error());
    call->request.body = std::move(*body);
    start_as(*call, call->context.caller_cache.work_owner_for(caller));
  });
}

}  // namespace

void Router::take(Result<net::Request> request, net::Reply reply) const {
  if (!request) return reply.send(api::response_of(request.error()));
  const auto call = std::make_shared<Call>(context_, std::move(*request), std::move(reply));
  call->handle = [this](Call& again, StoreReaders& store) { return dispatch(again, store); };
  std::string hash = api::hash_token(net::header(call->request.headers, "authorization"));
  const std::optional<Caller> known = context_.caller_cache.find(hash);
  if (known && known->generation == context_.auth_cache.generation() &&
      known->expires_at.value_or(Time::max()) > os::now())
    return read_body_and_start(call, *known);

  if (!known && context_.caller_cache.pending_checks >= kMaxPendingChecks)
    return refuse_with_retry_after(*call, {ErrorKind::unavailable, "the server has too many tokens to check"});
  ++context_.caller_cache.pending_checks;
  call->work_owner =
      known ? context_.caller_cache.work_owner_for(*known)
            : context_.caller_cache.work_owner_for_anonymous("tokens from " + call->reply.connection().peer());
  const auto check = [this, call, hash = std::move(hash)](StoreReaders& store) {
    --call->context.caller_cache.pending_checks;
    if (!call->reply.connection().is_open()) return;
    call->guard([&] { return store.state.transaction([&] { return check_headers(*call, store, hash); }); });
  };
  context_.request_pool.post(check, call->work_owner, Arrival::continuing);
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
Result<> Router::check_headers(Call& call, StoreReaders& store, const std::string& token_hash) const {
  CallerCache& caller_cache = call.context.caller_cache;
  const Match found = match(call.request);
  // A route that is open to anyone has no body to read.
  if (found.access == api::Access::anyone) {
    start_as(call, caller_cache.work_owner_for_anonymous("strangers at " + call.reply.connection().peer()));
    return {};
  }
  const std::int64_t generation = call.context.auth_cache.generation();
  if (Result<> authorized = authorize(call, store.state, found.access, found.arguments); !authorized) {
    if (authorized.error().kind == ErrorKind::unauthorized) caller_cache.forget(token_hash);
    return authorized;
  }
  const Caller caller = Caller::of(call.token, generation);
  caller_cache.remember(token_hash, caller);
  read_body_and_start(call.shared_from_this(), caller);
  return {};
}

Result<> Router::dispatch(Call& call, StoreReaders& store) const {
  const Match found = match(call.request);
  INSPAN_CHECK(authorize(call, store.state, found.access, found.arguments));
  if (found.route != nullptr) return found.route->handle(call, store, found.arguments);
  return fail(ErrorKind::not_found, "no route takes {} {}; /api/v1/openapi.json lists them", call.request.method,
              to_text(net::Target{call.request.target.path, {}}));
}

}  // namespace inspan::server
