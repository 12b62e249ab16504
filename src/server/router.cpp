#include "server/router.h"

#include "api/problem.h"
#include "server/access.h"

namespace inspan::server {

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
  call->resume([call](Readers& store) { return call->handle(*call, store); });
}

Result<> Router::dispatch(Call& call, Readers& store) const {
  for (const BoundRoute& route : routes_) {
    if (route.info.method != call.request.method) continue;
    std::optional<api::Arguments> arguments = api::match_path(route.info, call.request.target);
    if (!arguments) continue;
    arguments->insert(call.request.target.query.begin(), call.request.target.query.end());
    INSPAN_CHECK(admit(call, store.state, route.info.access, *arguments));
    return route.handle(call, store, *arguments);
  }
  INSPAN_CHECK(admit(call, store.state, api::Access::user, {}));
  return fail(ErrorKind::not_found, "no route takes {} {}; /api/v1/openapi.json lists them", call.request.method,
              to_text(net::Target{call.request.target.path, {}}));
}

}  // namespace inspan::server
