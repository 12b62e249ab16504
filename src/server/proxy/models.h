// A project's OpenAI-compatible endpoint, which sends each request to the service that has the request's model.
#pragma once

#include "server/proxy/service_directory.h"

namespace inspan::proxy {

inline constexpr std::string_view kModelsPrefix = "/proxy/models/";

// Routes a request by its head. A GET for models is answered here, and a POST needs its body.
Routing route_models(ServiceDirectory& directory, const net::Head& request, const Caller& caller);

// Returns an error response if a body of `size` bytes is too large, or if the total of `all` buffered bodies is.
std::optional<net::Response> check_model_body(std::uint64_t size, std::size_t all);

// Routes a POST by the model that its JSON body names.
Routing route_by_model(ServiceDirectory& directory, const std::string& project, const net::Head& request,
                       const std::string& body, const Caller& caller);

}  // namespace inspan::proxy
