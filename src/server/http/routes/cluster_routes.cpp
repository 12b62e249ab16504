// The routes for the server's health, the cluster's state, and events.
#include <algorithm>

#include "base/text/text.h"
#include "protocol/api/routes.h"
#include "server/engine/request_coalescer.h"
#include "server/http/routes/routes.h"
#include "server/http/views/cluster_view.h"
#include "server/store/events.h"

namespace inspan::server {
namespace {

Result<> health(const Call& call, StoreReaders& /*unused*/, api::None /*unused*/) {
  if (!call.context.status.ready) return fail(ErrorKind::unavailable, "this machine's agent has not connected yet");
  call.reply.send(
      {200,
       {{"content-type", "text/plain"}, {"inspan-time", std::to_string(os::now().time_since_epoch().count())}},
       "ok\n"});
  return {};
}

Result<> cluster_state(Call& call, StoreReaders& store, api::None /*unused*/, RequestCoalescer& coalescer,
                       const ServerWarnings& warnings) {
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(visibility_key, visibility_key_of(call, store));
  const auto read_phase = [&warnings, visible](const control::State& state) {
    return [&warnings,
            view = view_of(state, visible, os::now())](StoreReaders& /*unused*/) mutable -> Result<std::string> {
      std::ranges::move(warnings(), std::back_inserter(view.warnings));
      return json::encode(view);
    };
  };
  coalescer.answer(call, "state for " + visibility_key, read_phase);
  return {};
}

Result<> list_events(Call& call, StoreReaders& store, const api::EventParams& params) {
  store::EventQuery page{call.project, std::nullopt, params.since, params.after,
                         std::clamp(params.limit, 1, api::kMaxPageSize)};
  page.for_admin = call.user.admin;
  if (params.run) {
    INSPAN_TRY(run, call.find_run(store, *params.run));
    page.run = run.id();
  }
  INSPAN_TRY(events, store::list_events(store.state, page));
  if (events.empty() && params.wait && call.wait_for({Topic::Kind::events}, api::kLongPollTimeout)) return {};
  for (Event& event : events) event.message = printable(event.message);
  call.answer(events);
  return {};
}

}  // namespace

void add_cluster_routes(Router& router, RequestCoalescer& coalescer, const ServerWarnings& warnings) {
  router.add(api::kHealth, health);
  router.add(api::kClusterState, cluster_state, coalescer, warnings);
  router.add(api::kEvents, list_events);
}

}  // namespace inspan::server
