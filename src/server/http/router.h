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

// The table of routes. All routes are added before the first request comes.
class Router {
 public:
  explicit Router(const CallContext& context) : context_(context) {}
  Router(const Router&) = delete;
  Router& operator=(const Router&) = delete;
  ~Router() = default;

  // Binds a route to its handler. The handler runs on a request thread, and either answers the call, now or later, or
  // returns an error. It takes the call, the store, the route's parameters, its body if it has one, and then `uses`,
  // which must outlive the router.
  template <class Params, class Body, class Answer, class Handler, class... Uses>
  void add(const api::Route<Params, Body, Answer>& route, Handler handler, Uses&... uses) {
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
    bound.handle = [own = std::move(handler), &uses...](Call& call, StoreReaders& store,
                                                        const api::Arguments& arguments) -> Result<> {
      INSPAN_TRY(params, api::read_params<Params>(arguments));
      if constexpr (std::is_same_v<Body, api::None> || std::is_base_of_v<api::Configuration, Body> ||
                    std::is_same_v<Body, api::Raw>) {
        return own(call, store, params, uses...);
      } else {
        const std::string_view text = call.request.body;
        INSPAN_TRY(body, json::decode<Body>(text.empty() ? "{}" : text, json::UnknownKeys::refuse));
        return own(call, store, params, body, uses...);
      }
    };
  }

  // Starts to handle a request whose headers have been read. Call it on the event loop's thread.
  void take(Result<net::Request> request, net::Reply reply) const;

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

  const CallContext context_;
  std::vector<BoundRoute> routes_;
};

}  // namespace inspan::server
