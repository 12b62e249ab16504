// Helpers for reading Kubernetes' objects, in which any part may be missing.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/json/text.h"

namespace inspan::kube {

using Json = boost::json::value;

// These functions return what a JSON Pointer leads to, or else an empty array or object.
const boost::json::array& array_at(const Json& value, std::string_view pointer);
const boost::json::object& object_at(const Json& value, std::string_view pointer);

// These functions read labels, annotations and resources, whose names have slashes that a pointer would have to escape.
std::string text_in(const boost::json::object& texts, std::string_view name);
// An amount is a Kubernetes quantity, such as 500m, 2Gi or 1e3.
std::optional<double> amount_in(const boost::json::object& amounts, std::string_view name);

}  // namespace inspan::kube
