#include "server/proxy/models.h"

#include <algorithm>

#include "base/json/text.h"
#include "base/text/text.h"

namespace inspan::proxy {
namespace {

constexpr Bytes kMaxBodyBytes = kMegabyte * 32;
constexpr Bytes kMaxBufferedBytes = kMegabyte * 512;

struct ModelCall {
  std::string project;
  std::string path;  // The path within the API, such as /chat/completions, with any query.
};

// Splits a target into its project and its path. A leading /v1 is dropped, since clients differ in whether they add it
// to their base URL.
ModelCall call_in(std::string_view target) {
  target.remove_prefix(kModelsPrefix.size());
  const std::string_view project = target.substr(0, target.find('/'));
  target.remove_prefix(project.size());
  if (target.starts_with("/v1/")) target.remove_prefix(3);
  return {std::string(project), std::string(target)};
}

// Returns the project's model services that the caller may use. If there are none and the caller is not authorized,
// returns that error.
Result<std::vector<std::shared_ptr<ProxiedService>>> models_for(const ServiceDirectory& directory,
                                                                const std::string& project,
                                                                const Result<>& authorized) {
  std::vector<std::shared_ptr<ProxiedService>> services;
  for (const auto& [id, entry] : directory.entries()) {
    const ServiceInfo& info = entry.service->info();
    if (info.project == project && info.spec.model && (authorized || !info.spec.auth))
      services.push_back(entry.service);
  }
  if (services.empty()) INSPAN_CHECK(authorized);
  return services;
}

boost::json::value description_of(const ServiceInfo& info) {
  return {{"id", info.spec.model->name}, {"object", "model"}, {"created", 0}, {"owned_by", info.project}};
}

net::Response json_response(const boost::json::value& body) {
  return {200, {{"content-type", "application/json"}}, json::compact(body) + "\n"};
}

net::Response no_such_model(const std::string& name, const std::vector<std::shared_ptr<ProxiedService>>& services) {
  std::vector<std::string> names;
  names.reserve(services.size());
  for (const auto& service : services) names.push_back(service->info().spec.model->name);
  return error_response(404,
                        fmt::format("no service has the model '{}'; {}", name.substr(0, 200),
                                    names.empty() ? "the project serves none" : "the models are " + listed(names)));
}

}  // namespace

Routing route_models(ServiceDirectory& directory, const net::Head& request, const Caller& caller) {
  constexpr std::string_view kList = "/models";
  const ModelCall call = call_in(request.target);
  Credential credential = header_credential(request, call.project);
  const std::optional<Result<>> authorized = directory.authorize(credential, caller);
  if (!authorized) return credential;
  const auto services = models_for(directory, call.project, *authorized);
  if (!services) return error_response(services.error());
  if (request.method == "POST" && !call.path.empty()) return NeedsBody{call.project};

  const std::string path = net::normalized_path(call.path);
  if (request.method != "GET" || !(path + "/").starts_with("/models/"))
    return error_response(404, "this endpoint takes GET /models, and a POST whose JSON names a model");
  const std::string wanted = path.substr(std::min(kList.size() + 1, path.size()));
  boost::json::array all;
  for (const auto& service : *services) {
    if (service->info().spec.model->name == wanted) return json_response(description_of(service->info()));
    all.push_back(description_of(service->info()));
  }
  return wanted.empty() ? json_response({{"object", "list"}, {"data", all}}) : no_such_model(wanted, *services);
}

std::optional<net::Response> check_model_body(std::uint64_t size, std::size_t all) {
  if (std::cmp_greater(size, kMaxBodyBytes.value)) {
    return error_response(
        413, fmt::format("the body is larger than this endpoint's limit of {}; the service's own address has none",
                         to_text(kMaxBodyBytes)));
  }
  if (std::cmp_less_equal(all, kMaxBufferedBytes.value)) return std::nullopt;
  return error_response(
      503, fmt::format("requests for models hold their limit of {} in all; try again", to_text(kMaxBufferedBytes)));
}

Routing route_by_model(ServiceDirectory& directory, const std::string& project, const net::Head& request,
                       const std::string& body, const Caller& caller) {
  // Reading the body may have taken long, so the caller is authorized again.
  Credential credential = header_credential(request, project);
  const std::optional<Result<>> authorized = directory.authorize(credential, caller);
  if (!authorized) return credential;
  const Result<boost::json::value> parsed = json::parse(body);
  if (!parsed) return error_response(400, "the body must be JSON that names a model: " + parsed.error().message);
  const std::string name = json::text_at(*parsed, "/model");
  if (name.empty()) return error_response(400, "the body names no model");
  const auto services = models_for(directory, project, *authorized);
  if (!services) return error_response(services.error());
  for (const auto& service : *services) {
    const Service& spec = service->info().spec;
    if (spec.model->name != name) continue;
    const Route route{.target = spec.model->prefix + call_in(request.target).path,
                      .on_server_origin = true,
                      .used_header = spec.auth,
                      .credential = spec.auth ? std::optional(credential) : std::nullopt};
    return ServiceDirectory::finish_routing({service, route}, request, caller);
  }
  return *authorized ? no_such_model(name, *services) : error_response(authorized->error());
}

}  // namespace inspan::proxy
