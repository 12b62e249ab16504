// The types with which a route is declared. The server's router, the client and the OpenAPI description all work from
// the same declaration.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/json/codec.h"
#include "base/net/address.h"
#include "base/types/describe.h"

namespace inspan::api {

// Who may call a route. `viewer`, `member` and `manager` are the lowest role that the caller needs in the project that
// the `project` parameter names; an administrator has every role in every project. `monitor` accepts a user's token or
// a metrics token. `ticket`, `joiner`, `agent` and `kubernetes` accept only a ticket, a join token, a node's token and
// inspan-kube's token.
enum class Access : std::uint8_t {
  anyone,
  ticket,
  joiner,
  agent,
  kubernetes,
  monitor,
  user,
  viewer,
  member,
  manager,
  admin
};
INSPAN_VALUES(Access, anyone, ticket, joiner, agent, kubernetes, monitor, user, viewer, member, manager, admin)

struct RouteInfo {
  std::string_view method;
  std::string_view path;  // {name} stands for the parameter of that name. The other parameters go in the query.
  // The OpenAPI operation id.
  std::string_view id;
  Access access;
  std::string_view summary;
};

// Stands for no parameters, no body or an empty answer.
struct None {};
INSPAN_FIELDS(None)

// The next types are bodies and answers that bypass the JSON codec, and are passed on as they are.
struct Configuration {
  std::string json;  // The same fields as in a task file.
};
struct ProjectFiles : Configuration {};  // One project file, or an array of them.
struct FleetFile : Configuration {};
struct VolumeFile : Configuration {};
struct Raw {
  std::string bytes;
};

// A route, with the types of its parameters, its request body and its answer.
template <class ParamsType, class BodyType, class AnswerType>
struct Route : RouteInfo {
  using Params = ParamsType;
  using Body = BodyType;
  using Answer = AnswerType;
};

// A request's path and query parameters as text, by name.
using Arguments = std::map<std::string, std::string>;

// Returns the parameters in the target's path, or nothing if the path is not the route's.
std::optional<Arguments> match_path(const RouteInfo& route, const net::Target& target);

// Returns the arguments as a JSON object, in which each has the type that `schema` gives it.
std::string arguments_to_json(const Arguments& arguments, boost::json::value (*schema)());

// Builds the path and the query of a request from its parameters, which are given as a JSON object.
net::Target target_of(const RouteInfo& route, std::string_view params_json);

template <class Params>
Result<Params> read_params(const Arguments& arguments) {
  return json::decode<Params>(arguments_to_json(arguments, json::Codec<Params>::schema), json::UnknownKeys::refuse);
}

}  // namespace inspan::api
