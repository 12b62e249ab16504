// Binds each declared route to its handler, and checks a request's token before its body is read.
#pragma once

#include <functional>
#include <type_traits>
#include <vector>

#include "protocol/api/route.h"
#include "server/http/call.h"

namespace inspan::server {

using Schema = boost::json::value (*)();

// A declared route, with its handler and the JSON Schemas that describe it.
struct BoundRoute {
  api::RouteInfo info;
  Schema params = nullptr;
  Schema body = nullptr;    // This is null if the route has no JSON body.
  Schema answer = nullptr;  // This is null if the answer is not the API's JSON.
  std::function<Result<>(Call&, StoreReaders&, const api::Arguments&)> handle;
};

boost::json::value configuration_schema();
boost::json::value project_files_schema();
boost::json::value fleet_file_schema();
boost::json::value volume_file_schema();

// The table of routes. The server's process owns it, and it does not change once it is constructed.
class Router {
 public:
  // Adds every route. Handlers may keep a pointer to the router.
  Router();
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router() = default;

  // Binds a route to its handler. The handler runs on a request thread, and either answers the call, now or later, or
  // returns an error. It takes the call, the store, the route's parameters and, if the route has one, its body.
  template <class Params, class Body, class Answer, class Handler>
  void add(const api::Route<Params, Body, Answer>& route, Handler handler) {
    BoundRoute& bound = routes_.emplace_back(BoundRoute{.info = route, .params = json::Codec<Params>::schema});
    if constexpr (!std::is_same_v<Answer, api::Raw>) bound.answer = json::Codec<Answer>::schema;
    if constexpr (std::is_same_v<Body, api::Configuration>) {
      bound.body = configuration_schema;
    } else if constexpr (std::is_same_v<Body, api::ProjectFiles>) {
      bound.body = project_files_schema;
    } else if constexpr (std::is_same_v<Body, api::FleetFile>) {
      bound.body = fleet_file_schema;
    } else if constexpr (std::is_same_v<Body, api::VolumeFile>) {
      bound.body = volume_file_schema;
    } else if constexpr (!std::is_same_v<Body, api::None> && !std::is_same_v<Body, api::Raw>) {
      bound.body = json::Codec<Body>::schema;
    }
    bound.handle = [handler](Call& call, StoreReaders& store, const api::Arguments& arguments) -> Result<> {
      INSPAN_TRY(params, api::read_params<Params>(arguments));
      if constexpr (std::is_same_v<Body, api::None> || std::is_base_of_v<api::Configuration, Body> ||
                    std::is_same_v<Body, api::Raw>) {
        return handler(call, store, params);
      } else {
        const std::string_view text = call.request.body;
        INSPAN_TRY(body, json::decode<Body>(text.empty() ? "{}" : text, json::UnknownKeys::refuse));
        return handler(call, store, params, body);
      }
    };
  }

  // Starts to handle a request whose headers have been read. Call it on the event loop's thread.
  void take(Server& server, Result<net::Request> request, net::Reply reply) const;

  const std::vector<BoundRoute>& routes() const { return routes_; }

 private:
  struct Match {
    const BoundRoute* route = nullptr;
    api::Access access = api::Access::user;
    api::Arguments arguments;
  };

  Match match(const net::Request& request) const;
  Result<> check_headers(Call& call, StoreReaders& store, const std::string& token_hash) const;
  Result<> dispatch(Call& call, StoreReaders& store) const;

  std::vector<BoundRoute> routes_;
};

void add_cluster_routes(Router& router);
void add_submit_routes(Router& router);
void add_run_routes(Router& router);
void add_log_routes(Router& router);
void add_metrics_routes(Router& router);
void add_node_routes(Router& router);
void add_renting_routes(Router& router);
void add_user_routes(Router& router);
void add_project_routes(Router& router);
void add_policy_routes(Router& router);
void add_usage_routes(Router& router);
void add_accounting_routes(Router& router);
void add_overview_routes(Router& router);
void add_page_routes(Router& router);
void add_file_routes(Router& router);
void add_session_routes(Router& router);
void add_restore_routes(Router& router);
void add_pod_routes(Router& router);
void add_scrape_route(Router& router);
void add_openapi_route(Router& router);

}  // namespace inspan::server
