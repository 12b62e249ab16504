// The API's OpenAPI description, which is generated from the routes that the server really has.
#include "base/json/text.h"
#include "config/task/task.h"
#include "config/task/task_table.h"
#include "protocol/api/problem.h"
#include "protocol/api/routes.h"
#include "server/http/router.h"

namespace inspan::server {
namespace {

namespace bj = boost::json;

bj::object object_with(std::string_view key, bj::value value) {
  bj::object object;
  object[key] = std::move(value);
  return object;
}

bj::object with_content(const char* description, Schema schema) {
  bj::object part = object_with("description", description);
  if (schema != nullptr) part["content"] = object_with("application/json", object_with("schema", schema()));
  return part;
}

bj::object operation_of(const BoundRoute& route) {
  bj::object operation{{"operationId", route.info.id}, {"summary", route.info.summary}};
  bj::array& parameters = operation["parameters"].emplace_array();
  const bj::value params = route.params();
  for (const auto& parameter : params.at("properties").get_object()) {
    const bool in_path = route.info.path.find("{" + std::string(parameter.key()) + "}") != std::string_view::npos;
    parameters.emplace_back(bj::object{{"name", parameter.key()},
                                       {"in", in_path ? "path" : "query"},
                                       {"required", in_path},
                                       {"schema", parameter.value()}});
  }
  if (route.body != nullptr) operation["requestBody"] = with_content("The request", route.body);
  operation["responses"] = bj::object{{"200", with_content("Success", route.answer)},
                                      {"default", with_content("Failure", json::Codec<api::Problem>::schema)}};
  operation["x-access"] = bj::string_view(name_of(route.info.access));
  if (route.info.access == api::Access::anyone) operation["security"].emplace_array();
  return operation;
}

std::string describe(const Router& router) {
  bj::object paths;
  for (const BoundRoute& route : router.routes()) {
    std::string method(route.info.method);
    for (char& letter : method) letter = static_cast<char>(letter - 'A' + 'a');
    paths.emplace(route.info.path, bj::object()).first->value().get_object()[method] = operation_of(route);
  }
  bj::object document{{"openapi", "3.1.0"}, {"info", bj::object{{"title", "inspan"}, {"version", INSPAN_VERSION}}}};
  document["security"].emplace_array().emplace_back(object_with("token", bj::array()));
  document["components"] =
      object_with("securitySchemes", object_with("token", bj::object{{"type", "http"}, {"scheme", "bearer"}}));
  document["paths"] = std::move(paths);
  return json::indented(document);
}

}  // namespace

bj::value project_files_schema() {
  return config::projects_schema();
}

bj::value configuration_schema() {
  bj::array types{config::task_schema(), config::service_table().schema(), config::dev_table().schema()};
  types.front().get_object().erase("$schema");
  types.front().get_object().erase("required");
  for (bj::value& schema : types) {
    schema.at("properties").get_object()["caller"] = json::Codec<api::CallerContext>::schema();
    schema.at("properties").get_object()["uploads"] = json::Codec<std::vector<Upload>>::schema();
    schema.at("properties").get_object()["terminal"] = boost::json::object{{"type", "boolean"}};
  }
  bj::object any;
  any["anyOf"] = std::move(types);
  return any;
}

void add_openapi_route(Router& router) {
  router.add(api::kOpenApi, [&router](const Call& call, StoreReaders& /*unused*/, api::None /*unused*/) {
    call.reply.send({200, {{"content-type", "application/json"}}, describe(router)});
    return Result<>();
  });
}

}  // namespace inspan::server
