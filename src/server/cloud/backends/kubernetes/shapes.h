// Builds a catalog of shapes, which are the sizes of pod that a Kubernetes cluster's nodes can hold.
#pragma once

#include <set>

#include "core/model/catalog.h"
#include "kube/api/values.h"

namespace inspan::backends {

inline constexpr const char* kGpuResource = "nvidia.com/gpu";

// Adds the shapes that fit on one node.
void add_shapes(const kube::Json& node, std::set<MachineType>& shapes);

// Returns the node label that a shape needs, as its name and value. A shape named LABEL=VALUE:SIZE is for nodes with
// that label. In VALUE:SIZE, the label is nvidia.com/gpu.product.
std::optional<std::pair<std::string, std::string>> node_label_of(const MachineType& shape);

// Returns whether a cloud's autoscaler knows the shape's label, and so can add a node for it to a pool that has none
// left.
bool can_scale_from_zero(const MachineType& shape);

Catalog catalog_of(const std::set<MachineType>& shapes, const std::string& region);

}  // namespace inspan::backends
