// The sizes of pod that a cluster's nodes can hold, as a catalog.
#pragma once

#include <set>

#include "kube/api/values.h"
#include "model/catalog.h"

namespace inspan::backends {

inline constexpr const char* kGpuResource = "nvidia.com/gpu";
inline constexpr const char* kProductLabel = "nvidia.com/gpu.product";

// A shape whose name has a colon is for nodes with the product label that comes before it.
void add_shapes(const kube::Json& node, std::set<MachineType>& shapes);
Catalog catalog_of(const std::set<MachineType>& shapes, const std::string& region);

}  // namespace inspan::backends
