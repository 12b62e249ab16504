// A project's one OpenAI-compatible endpoint, behind which requests go to the service that has their model.
#pragma once

#include "server/proxy/directory.h"

namespace inspan::proxy {

inline constexpr std::string_view kModels = "/proxy/models/";

Routing route_models(Directory& directory, const net::Head& request, const Caller& caller);

// A refusal, if a body of that size is too much, or all those that are held are.
std::optional<net::Response> check_model_body(std::uint64_t size, std::size_t all);

Routing route_by_model(Directory& directory, const std::string& project, const net::Head& request,
                       const std::string& body, const Caller& caller);

}  // namespace inspan::proxy
