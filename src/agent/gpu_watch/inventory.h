// The GPUs that a node offers, and what went wrong in finding them.
#pragma once

#include <string>
#include <vector>

#include "core/model/hardware.h"

namespace inspan::agent {

struct GpuInventory {
  std::vector<Gpu> gpus;
  std::vector<std::string> problems;

  friend bool operator==(const GpuInventory&, const GpuInventory&) = default;
};

}  // namespace inspan::agent
