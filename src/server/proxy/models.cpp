#include "server/proxy/models.h"

#include <algorithm>

#include "base/json/text.h"
#include "base/text/text.h"

namespace inspan::proxy {
namespace {

constexpr Bytes kLargestBody = kMegabyte * 32;
constexpr Bytes kMostHeld = kMegabyte * 512;

struct Call {
  std::string project;
  std::string path;  // The path within the API, such as /chat/completions, with any query.
};

// Splits a target into its project and its path. A leading /v1 is dropped, since clients differ in whether they add it
// to their base URL.
Call call_in(std::string_view target) {
  target.remove_prefix(kModels.size());
  const std::string_view project = target.substr(0, target.find('/'));
  target.remove_prefix(project.size());
  if (target.starts_with("/v1/")) target.remove_prefix(3);
  return {std::string(project), std::string(target)};
}

// Returns the project's model services that the caller may use. If there are none and the caller is not authorized,
// returns that error.
Result<std::vector<std::shared_ptr<Served>>> models_for(const Directory& directory, const std::string& project,
                                                        const Result<>& admitted) {
  std::vector<std::shared_ptr<Served>> services;
  for (const auto& [id, entry] : directory.entries()) {
    const ServiceFacts& facts = entry.service->facts();
    if (facts.project == project && facts.spec.model && (admitted || !facts.spec.auth))
      services.push_back(entry.service);
  }
  if (services.empty()) INSPAN_CHECK(admitted);
  return services;
}

boost::json::value description_of(const ServiceFacts& facts) {
  return {{"id", facts.spec.model->name}, {"object", "model"}, {"created", 0}, {"owned_by", facts.project}};
}

net::Response json_answer(const boost::json::value& body) {
  return {200, {{"content-type", "application/json"}}, json::compact(body) + "\n"};
}

net::Response no_such_model(const std::string& name, const std::vector<std::shared_ptr<Served>>& services) {
  std::vector<std::string> names;
  names.reserve(services.size());
  for (const auto& service : services) names.push_back(service->facts().spec.model->name);
  return problem(404, fmt::format("no service has the model '{}'; {}", name.substr(0, 200),
                                  names.empty() ? "the project serves none" : "the models are " + listed(names)));
}

}  // namespace

Routing route_models(Directory& directory, const net::Head& request, const Caller& caller) {
  constexpr std::string_view kList = "/models";
  const Call call = call_in(request.target);
  Credential credential = header_credential(request, call.project);
  const std::optional<Result<>> admitted = directory.admit(credential, caller);
  if (!admitted) return credential;
  const auto services = models_for(directory, call.project, *admitted);
  if (!services) return problem(services.error());
  if (request.method == "POST" && !call.path.empty()) return ToModel{call.project};

  const std::string path = net::plain_path(call.path);
  if (request.method != "GET" || !(path + "/").starts_with("/models/"))
    return problem(404, "this endpoint takes GET /models, and a POST whose JSON names a model");
  const std::string wanted = path.substr(std::min(kList.size() + 1, path.size()));
  boost::json::array all;
  for (const auto& service : *services) {
    if (service->facts().spec.model->name == wanted) return json_answer(description_of(service->facts()));
    all.push_back(description_of(service->facts()));
  }
  return wanted.empty() ? json_answer({{"object", "list"}, {"data", all}}) : no_such_model(wanted, *services);
}

std::optional<net::Response> check_model_body(std::uint64_t size, std::size_t all) {
  if (std::cmp_greater(size, kLargestBody.value)) {
    return problem(
        413, fmt::format("the body is larger than this endpoint's limit of {}; the service's own address has none",
                         to_text(kLargestBody)));
  }
  if (std::cmp_less_equal(all, kMostHeld.value)) return std::nullopt;
  return problem(503, fmt::format("requests for models hold their limit of {} in all; try again", to_text(kMostHeld)));
}

Routing route_by_model(Directory& directory, const std::string& project, const net::Head& request,
                       const std::string& body, const Caller& caller) {
  // Reading the body may have taken long, so the caller is authorized again.
  Credential credential = header_credential(request, project);
  const std::optional<Result<>> admitted = directory.admit(credential, caller);
  if (!admitted) return credential;
  const Result<boost::json::value> parsed = json::parse(body);
  if (!parsed) return problem(400, "the body must be JSON that names a model: " + parsed.error().message);
  const std::string name = json::text_at(*parsed, "/model");
  if (name.empty()) return problem(400, "the body names no model");
  const auto services = models_for(directory, project, *admitted);
  if (!services) return problem(services.error());
  for (const auto& service : *services) {
    const Service& spec = service->facts().spec;
    if (spec.model->name != name) continue;
    const Passage passage{.target = spec.model->prefix + call_in(request.target).path,
                          .on_server = true,
                          .used_header = spec.auth,
                          .credential = spec.auth ? std::optional(credential) : std::nullopt};
    return Directory::pass_on({service, passage}, request, caller);
  }
  return *admitted ? no_such_model(name, *services) : problem(admitted->error());
}

}  // namespace inspan::proxy
