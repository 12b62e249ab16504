// Discovery of the topology of NVIDIA's GPUs: their PCI addresses, their NUMA nodes, and the links between them.
#pragma once

#include <vector>

#include "agent/gpus/nvml.h"
#include "core/model/hardware.h"

namespace inspan::gpus {

// Fills in each GPU's PCI address, NUMA node and link to every other GPU. `driver.handles` must have each GPU.
void add_topology(const Nvml& driver, std::vector<Gpu>& gpus);

}  // namespace inspan::gpus
