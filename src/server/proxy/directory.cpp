#include "server/proxy/directory.h"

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
bool is_for_a_page(const net::Head& request) {
  const std::string_view use = request["sec-fetch-dest"];
  return !use.empty() && use != "empty" && use != "websocket";
}

}  // namespace

void Directory::add(Entry entry) {
  const ServiceFacts& facts = entry.service->facts();
  by_name_.emplace(facts.name, &(entries_[facts.id] = std::move(entry)));
}

void Directory::remove(RunId service) {
  const auto gone = entries_.extract(service);
  if (!gone) return;
  std::erase_if(by_name_, [&](const auto& named) { return named.second == &gone.mapped(); });
  gone.mapped().service->end();
}

std::optional<std::string_view> Directory::name_in(std::string_view host) const {
  if (!settings_.domain) return std::nullopt;
  host = host.substr(0, host.find(':'));
  const std::size_t dot = host.find('.');
  if (dot == std::string_view::npos || !same_letters(host.substr(dot + 1), *settings_.domain)) return std::nullopt;
  return host.substr(0, dot);
}

bool Directory::claims(std::string_view target, std::string_view host) const {
  return target.starts_with(kServices) || target.starts_with(kModels) || name_in(host);
}

// The lengths bound the cache's keys. No valid name or token is that long, so cutting them changes no result.
Credential header_credential(const net::Head& request, std::string_view project) {
  return {std::string(project.substr(0, 100)), std::string(request["authorization"].substr(0, 512))};
}

std::optional<Result<>> Directory::admit(const Credential& credential, const Caller& caller) {
  const auto checked = caller.checked.find(credential);
  return checked == caller.checked.end() ? access_.find(credential) : std::optional(checked->second);
}

Routing Directory::pass_on(Destination destination, const net::Head& request, const Caller& caller) {
  Served& service = *destination.service;
  destination.passage.host = request["host"];
  destination.passage.cookie_tag = service.cookie_tag();
  if (destination.passage.on_server) destination.passage.scope = service.path();
  const std::vector<RateLimit>& limits = service.facts().spec.rate_limits;
  if (limits.empty()) return destination;
  // A rate limit's prefix applies to the service's own paths, at whichever address the service is reached.
  std::string_view target = destination.passage.target;
  if (const std::string path = service.path(); !service.facts().spec.strip_prefix && target.starts_with(path + "/"))
    target.remove_prefix(path.size());
  const auto wait = service.limiter.charge(limits, request, target, caller.address, os::Steady::now());
  if (!wait) return destination;
  net::Response refusal = problem(429, fmt::format("this is over the rate limit of {}", service.facts().name));
  refusal.headers["retry-after"] = std::to_string(std::chrono::ceil<std::chrono::seconds>(*wait).count());
  return refusal;
}

Routing Directory::route(const net::Head& request, const Caller& caller, std::optional<RunId> door) {
  if (!request.target.starts_with('/')) return problem(400, "the request's target is not a path");
  if (has_token(request.target))
    return problem(400,
                   "the address holds an inspan token, which the service would see; send it as Authorization: Bearer");
  if (door) {
    const auto entry = entries_.find(*door);
    if (entry != entries_.end()) return route_at_own_origin(entry->second, request, caller);
    return problem(503, "the service at this port has ended");
  }
  if (const auto name = name_in(request["host"])) {
    const auto [first, last] = by_name_.equal_range(boost::to_lower_copy(std::string(*name)));
    if (first != last) return route_at_own_origin(*first->second, request, caller);
    return problem(404, fmt::format("no service is named {}", *name));
  }
  return request.target.starts_with(kModels) ? route_models(*this, request, caller) : route_by_path(request, caller);
}

Routing Directory::route_by_path(const net::Head& request, const Caller& caller) {
  std::string_view rest = std::string_view(request.target).substr(kServices.size());
  const std::string project(take_segment(rest));
  if (rest.starts_with('/')) rest.remove_prefix(1);
  const std::string_view name = take_segment(rest);
  const Entry* entry = nullptr;
  for (auto [each, last] = by_name_.equal_range(name); each != last; ++each) {
    if (each->second->service->facts().project == project) entry = each->second;
  }
  const Service* spec = entry == nullptr ? nullptr : &entry->service->facts().spec;
  const std::string_view path = std::string_view(request.target).substr(0, request.target.size() - rest.size());
  if (entry != nullptr && !rest.starts_with('/')) return redirect(308, fmt::format("{}/{}", path, rest));
  Passage passage{.target = request.target, .on_server = true, .used_header = spec == nullptr || spec->auth};
  if (spec != nullptr && spec->strip_prefix) {
    passage.target = rest;
    passage.prefix = path;
  }
  // A service's pages must not run at the origin of the server's web page, so a browser is sent to the service's own
  // origin.
  if (entry != nullptr && is_for_a_page(request)) {
    if (entry->own_url) return redirect(307, *entry->own_url + passage.target);
    return problem(503,
                   "the server has no free port under services.ports, so it cannot show this service to a browser");
  }
  if (passage.used_header) {
    passage.credential = header_credential(request, project);
    const std::optional<Result<>> admitted = admit(*passage.credential, caller);
    if (!admitted) return *passage.credential;
    if (!*admitted) return problem(admitted->error());
  }
  if (entry == nullptr) return problem(404, fmt::format("project {} has no service named '{}' now", project, name));
  return pass_on({entry->service, std::move(passage)}, request, caller);
}

Routing Directory::route_at_own_origin(const Entry& entry, const net::Head& request, const Caller& caller) {
  const ServiceFacts& facts = entry.service->facts();
  if (request.target.starts_with(kEntrance)) return enter(hooks_, facts.id, request, caller);
  Passage passage{.target = request.target, .on_own_port = entry.door != nullptr};
  // A service that builds its links from INSPAN_PATH_PREFIX works here too.
  if (std::string path = entry.service->path(); facts.spec.strip_prefix && is_under(request.target, path)) {
    const std::string rest = request.target.substr(path.size());
    passage.target = rest.starts_with('/') ? rest : "/" + rest;
    passage.prefix = std::move(path);
  }
  if (facts.spec.auth) {
    std::optional<Result<>> admitted;
    if (const std::optional<std::int64_t> token = pass_in(hooks_, facts.id, request)) {
      passage.credential = Credential{.project = facts.project, .token = token};
      admitted = admit(*passage.credential, caller);
    }
    passage.used_header = !passage.credential || (admitted && !*admitted && is_refusal(admitted->error()));
    if (passage.used_header) {
      passage.credential = header_credential(request, facts.project);
      admitted = admit(*passage.credential, caller);
    }
    if (!admitted) return *passage.credential;
    if (!*admitted && is_refusal(admitted->error()) && is_navigation(request)) {
      return redirect(303, fmt::format("{}/#/open/{}/{}?to={}", settings_.public_url, facts.project, facts.name,
                                       net::percent_encoded(request.target)));
    }
    if (!*admitted) return problem(admitted->error());
  }
  return pass_on({entry.service, std::move(passage)}, request, caller);
}

}  // namespace inspan::proxy
