// What it takes to declare a route. The server, the CLI and the OpenAPI description all work from the declaration.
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

// Who may call a route. `viewer`, `member` and `manager` are the least role in the project that its `project` parameter
// names; an administrator has every role everywhere. `monitor` is a user, or a token for metrics.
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
  std::string_view path;  // {name} stands for the parameter of that name; the others go in the query
  std::string_view id;
  Access access;
  std::string_view summary;
};

struct None {};
INSPAN_FIELDS(None)

// Bodies and answers that are not described types.
struct Configuration {
  std::string json;  // as in a task file
};
struct ProjectFiles : Configuration {};  // as in a project file, or an array of those
struct FleetFile : Configuration {};
struct VolumeFile : Configuration {};
struct Raw {
  std::string bytes;
};

template <class ParamsType, class BodyType, class AnswerType>
struct Route : RouteInfo {
  using Params = ParamsType;
  using Body = BodyType;
  using Answer = AnswerType;
};

// Parameters as text, by name.
using Arguments = std::map<std::string, std::string>;

// The path's parameters, if it is the route's.
std::optional<Arguments> match_path(const RouteInfo& route, const net::Target& target);

// Gives each argument the type that `schema` has for it, as a JSON object.
std::string arguments_to_json(const Arguments& arguments, boost::json::value (*schema)());

net::Target target_of(const RouteInfo& route, std::string_view params_json);

template <class Params>
Result<Params> read_params(const Arguments& arguments) {
  return json::decode<Params>(arguments_to_json(arguments, json::Codec<Params>::schema), json::UnknownKeys::refuse);
}

}  // namespace inspan::api
