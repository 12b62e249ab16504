// Where a node's GPUs sit, and how they reach each other.
#pragma once

#include <vector>

#include "agent/gpus/driver.h"
#include "core/model/hardware.h"

namespace inspan::gpus {

// Fills in each GPU's PCI address, NUMA node and link to every other. The driver must have a handle for each.
void add_topology(const Nvml& driver, std::vector<Gpu>& gpus);

}  // namespace inspan::gpus
