// The routes for the server's health, the cluster's state, and events.
#include <algorithm>

#include "base/text/text.h"
#include "protocol/api/routes.h"
#include "server/http/router.h"
#include "server/http/views/cluster_view.h"
#include "server/store/events.h"

namespace inspan::server {
namespace {

Result<> health(const Call& call, Readers& /*unused*/, api::None /*unused*/) {
  if (!call.server.ready) return fail(ErrorKind::unavailable, "this machine's agent has not connected yet");
  call.reply.send(
      {200,
       {{"content-type", "text/plain"}, {"inspan-time", std::to_string(os::now().time_since_epoch().count())}},
       "ok\n"});
  return {};
}

Result<> cluster_state(Call& call, Readers& store, api::None /*unused*/) {
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(audience, audience_of(call, store));
  const auto survey = [&server = call.server, visible](const control::State& state) {
    return [&server, view = view_of(state, visible, os::now())](Readers& /*unused*/) mutable -> Result<std::string> {
      std::ranges::move(server.warnings(), std::back_inserter(view.warnings));
      return json::encode(view);
    };
  };
  call.server.shared_answers.answer(call, "state for " + audience, survey);
  return {};
}

Result<> list_events(Call& call, Readers& store, const api::EventParams& params) {
  store::EventPage page{call.project, std::nullopt, params.since, params.after,
                        std::clamp(params.limit, 1, api::kLargestPage)};
  page.for_admin = call.user.admin;
  if (params.run) {
    INSPAN_TRY(run, call.find_run(store, *params.run));
    page.run = run.id();
  }
  INSPAN_TRY(events, store::list_events(store.state, page));
  if (events.empty() && params.wait && call.wait_for({Topic::Kind::events}, api::kLongestWait)) return {};
  for (Event& event : events) event.message = printable(event.message);
  call.answer(events);
  return {};
}

}  // namespace

void add_cluster_routes(Router& router) {
  router.add(api::kHealth, health);
  router.add(api::kClusterState, cluster_state);
  router.add(api::kEvents, list_events);
}

}  // namespace inspan::server
