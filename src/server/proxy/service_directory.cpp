#include "server/proxy/service_directory.h"

#include <boost/algorithm/string/case_conv.hpp>

#include "base/text/text.h"
#include "server/proxy/models.h"
#include "server/proxy/session_cookies.h"

namespace inspan::proxy {
namespace {

std::string_view take_segment(std::string_view& rest) {
  const std::string_view segment = rest.substr(0, rest.find_first_of("/?"));
  rest.remove_prefix(segment.size());
  return segment;
}

// Returns whether a browser would show or run the response, and not only hand it to a script that asked for it.
bool is_rendered_by_browser(const net::Head& request) {
  const std::string_view use = request["sec-fetch-dest"];
  return !use.empty() && use != "empty" && use != "websocket";
}

}  // namespace

void ServiceDirectory::add(Entry entry) {
  const ServiceInfo& info = entry.service->info();
  by_name_.emplace(info.name, &(entries_[info.id] = std::move(entry)));
}

void ServiceDirectory::remove(RunId service) {
  const auto gone = entries_.extract(service);
  if (!gone) return;
  std::erase_if(by_name_, [&](const auto& named) { return named.second == &gone.mapped(); });
  gone.mapped().service->end();
}

std::optional<std::string_view> ServiceDirectory::service_name_in(std::string_view host) const {
  if (!settings_.domain) return std::nullopt;
  host = host.substr(0, host.find(':'));
  const std::size_t dot = host.find('.');
  if (dot == std::string_view::npos || !equals_ignore_case(host.substr(dot + 1), *settings_.domain))
    return std::nullopt;
  return host.substr(0, dot);
}

bool ServiceDirectory::handles(std::string_view target, std::string_view host) const {
  return target.starts_with(kServicesPrefix) || target.starts_with(kModelsPrefix) || service_name_in(host);
}

// The lengths bound the cache's keys. No valid name or token is that long, so cutting them changes no result.
Credential header_credential(const net::Head& request, std::string_view project) {
  return {std::string(project.substr(0, 100)), std::string(request["authorization"].substr(0, 512))};
}

std::optional<Result<>> ServiceDirectory::authorize(const Credential& credential, const Caller& caller) {
  const auto checked = caller.checked.find(credential);
  return checked == caller.checked.end() ? access_.find(credential) : std::optional(checked->second);
}

Routing ServiceDirectory::finish_routing(Destination destination, const net::Head& request, const Caller& caller) {
  ProxiedService& service = *destination.service;
  destination.route.host = request["host"];
  destination.route.cookie_tag = service.cookie_tag();
  if (destination.route.on_server_origin) destination.route.scope = service.path();
  const std::vector<RateLimit>& limits = service.info().spec.rate_limits;
  if (limits.empty()) return destination;
  // A rate limit's prefix applies to the service's own paths, at whichever address the service is reached.
  std::string_view target = destination.route.target;
  if (const std::string path = service.path(); !service.info().spec.strip_prefix && target.starts_with(path + "/"))
    target.remove_prefix(path.size());
  const auto wait = service.limiter.charge(limits, request, target, caller.address, os::Steady::now());
  if (!wait) return destination;
  net::Response refusal = error_response(429, fmt::format("this is over the rate limit of {}", service.info().name));
  refusal.headers["retry-after"] = std::to_string(std::chrono::ceil<std::chrono::seconds>(*wait).count());
  return refusal;
}

Routing ServiceDirectory::route_request(const net::Head& request, const Caller& caller, std::optional<RunId> own_port) {
  if (!request.target.starts_with('/')) return error_response(400, "the request's target is not a path");
  if (has_token(request.target))
    return error_response(
        400, "the address holds an inspan token, which the service would see; send it as Authorization: Bearer");
  if (own_port) {
    const auto entry = entries_.find(*own_port);
    if (entry != entries_.end()) return route_at_own_origin(entry->second, request, caller);
    return error_response(503, "the service at this port has ended");
  }
  if (const auto name = service_name_in(request["host"])) {
    const auto [first, last] = by_name_.equal_range(boost::to_lower_copy(std::string(*name)));
    if (first != last) return route_at_own_origin(*first->second, request, caller);
    return error_response(404, fmt::format("no service is named {}", *name));
  }
  return request.target.starts_with(kModelsPrefix) ? route_models(*this, request, caller)
                                                   : route_by_path(request, caller);
}

Routing ServiceDirectory::route_by_path(const net::Head& request, const Caller& caller) {
  std::string_view rest = std::string_view(request.target).substr(kServicesPrefix.size());
  const std::string project(take_segment(rest));
  if (rest.starts_with('/')) rest.remove_prefix(1);
  const std::string_view name = take_segment(rest);
  const Entry* entry = nullptr;
  for (auto [each, last] = by_name_.equal_range(name); each != last; ++each) {
    if (each->second->service->info().project == project) entry = each->second;
  }
  const Service* spec = entry == nullptr ? nullptr : &entry->service->info().spec;
  const std::string_view path = std::string_view(request.target).substr(0, request.target.size() - rest.size());
  if (entry != nullptr && !rest.starts_with('/')) return redirect(308, fmt::format("{}/{}", path, rest));
  Route route{.target = request.target, .on_server_origin = true, .used_header = spec == nullptr || spec->auth};
  if (spec != nullptr && spec->strip_prefix) {
    route.target = rest;
    route.prefix = path;
  }
  // A service's pages must not run at the origin of the server's web page, so a browser is sent to the service's own
  // origin.
  if (entry != nullptr && is_rendered_by_browser(request)) {
    if (entry->own_url) return redirect(307, *entry->own_url + route.target);
    return error_response(
        503, "the server has no free port under services.ports, so it cannot show this service to a browser");
  }
  if (route.used_header) {
    route.credential = header_credential(request, project);
    const std::optional<Result<>> authorized = authorize(*route.credential, caller);
    if (!authorized) return *route.credential;
    if (!*authorized) return error_response(authorized->error());
  }
  if (entry == nullptr)
    return error_response(404, fmt::format("project {} has no service named '{}' now", project, name));
  return finish_routing({entry->service, std::move(route)}, request, caller);
}

Routing ServiceDirectory::route_at_own_origin(const Entry& entry, const net::Head& request, const Caller& caller) {
  const ServiceInfo& info = entry.service->info();
  if (request.target.starts_with(kLoginPath)) return redeem_login_link(hooks_, info.id, request, caller);
  Route route{.target = request.target, .on_own_port = entry.own_port != nullptr};
  // A service that builds its links from INSPAN_PATH_PREFIX works here too.
  if (std::string path = entry.service->path(); info.spec.strip_prefix && is_under(request.target, path)) {
    const std::string rest = request.target.substr(path.size());
    route.target = rest.starts_with('/') ? rest : "/" + rest;
    route.prefix = std::move(path);
  }
  if (info.spec.auth) {
    std::optional<Result<>> authorized;
    if (const std::optional<TokenId> token = token_in_session_cookie(hooks_, info.id, request)) {
      route.credential = Credential{.project = info.project, .token = token};
      authorized = authorize(*route.credential, caller);
    }
    route.used_header = !route.credential || (authorized && !*authorized && is_denial(authorized->error()));
    if (route.used_header) {
      route.credential = header_credential(request, info.project);
      authorized = authorize(*route.credential, caller);
    }
    if (!authorized) return *route.credential;
    if (!*authorized && is_denial(authorized->error()) && is_navigation(request)) {
      return redirect(303, fmt::format("{}/#/open/{}/{}?to={}", settings_.public_url, info.project, info.name,
                                       net::percent_encoded(request.target)));
    }
    if (!*authorized) return error_response(authorized->error());
  }
  return finish_routing({entry.service, std::move(route)}, request, caller);
}

}  // namespace inspan::proxy
