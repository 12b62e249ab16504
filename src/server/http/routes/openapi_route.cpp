// The API's OpenAPI description, which is generated from the routes that the server really has.
#include <functional>

#include "base/json/text.h"
#include "config/task/task.h"
#include "config/task/task_table.h"
#include "protocol/api/problem.h"
#include "protocol/api/routes.h"
#include "server/http/routes/routes.h"

namespace inspan::server {
namespace {

namespace bj = boost::json;

bj::object object_with(std::string_view key, bj::value value) {
  bj::object object;
  object[key] = std::move(value);
  return object;
}

// Calls `visit` on a schema of the JSON codec's and on every schema within it, innermost first.
void visit_schemas(bj::value& schema, const std::function<void(bj::object&)>& visit) {
  if (!schema.is_object()) return;
  for (auto& member : schema.get_object()) {
    if (member.key() == "properties") {
      for (auto& property : member.value().get_object()) visit_schemas(property.value(), visit);
    } else if (member.key() == "anyOf") {
      for (bj::value& choice : member.value().get_array()) visit_schemas(choice, visit);
    } else if (member.key() == "items" || member.key() == "additionalProperties") {
      visit_schemas(member.value(), visit);
    }
  }
  visit(schema.get_object());
}

// A request may leave out any field of a struct. Its schemas therefore stay inline and unnamed, apart from those of
// the answers.
bj::value request_schema(Schema source) {
  bj::value whole = source();
  visit_schemas(whole, [](bj::object& schema) { schema.stable_erase("x-name"); });
  return whole;
}

// The codec writes every field of an answer, with null for an empty optional, so every field is required. Structs and
// enums move to `named`, and leave a reference behind. If two types have the same name, the second stays inline.
bj::value answer_schema(Schema source, bj::object& named) {
  bj::value whole = source();
  visit_schemas(whole, [&named](bj::object& schema) {
    const std::string name = json::text_at(schema, "/x-name");
    schema.stable_erase("x-name");
    if (const bj::value* properties = schema.if_contains("properties")) {
      bj::array required;
      for (const auto& property : properties->get_object()) required.emplace_back(property.key());
      if (required.empty()) return;
      schema["required"] = std::move(required);
    }
    if (!name.empty() && named.emplace(name, schema).first->value() == schema) {
      schema = object_with("$ref", bj::value("#/components/schemas/" + name));
    }
  });
  return whole;
}

bj::object with_content(const char* description, bj::value schema) {
  bj::object part = object_with("description", description);
  part["content"] = object_with("application/json", object_with("schema", std::move(schema)));
  return part;
}

bj::object operation_of(const BoundRoute& route, bj::object& named) {
  bj::object operation{{"operationId", route.info.id}, {"summary", route.info.summary}};
  bj::array& parameters = operation["parameters"].emplace_array();
  const bj::value params = request_schema(route.params);
  for (const auto& parameter : params.at("properties").get_object()) {
    const bool in_path = route.info.path.find("{" + std::string(parameter.key()) + "}") != std::string_view::npos;
    parameters.emplace_back(bj::object{{"name", parameter.key()},
                                       {"in", in_path ? "path" : "query"},
                                       {"required", in_path},
                                       {"schema", parameter.value()}});
  }
  if (route.body != nullptr) operation["requestBody"] = with_content("The request", request_schema(route.body));
  bj::object& responses = operation["responses"].emplace_object();
  responses["200"] = route.answer == nullptr ? object_with("description", "Success")
                                             : with_content("Success", answer_schema(route.answer, named));
  responses["default"] = with_content("Failure", answer_schema(json::Codec<api::Problem>::schema, named));
  operation["x-access"] = bj::string_view(name_of(route.info.access));
  if (route.info.access == api::Access::anyone) operation["security"].emplace_array();
  return operation;
}

std::string describe(const Router& router) {
  bj::object paths;
  bj::object named;
  for (const BoundRoute& route : router.routes()) {
    std::string method(route.info.method);
    for (char& letter : method) letter = static_cast<char>(letter - 'A' + 'a');
    paths.emplace(route.info.path, bj::object()).first->value().get_object()[method] = operation_of(route, named);
  }
  bj::object document{{"openapi", "3.1.0"}, {"info", bj::object{{"title", "inspan"}, {"version", INSPAN_VERSION}}}};
  document["security"].emplace_array().emplace_back(object_with("token", bj::array()));
  document["components"] =
      object_with("securitySchemes", object_with("token", bj::object{{"type", "http"}, {"scheme", "bearer"}}));
  document["components"].get_object()["schemas"] = std::move(named);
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
