// Describes a rented machine as the scheduler sees it, before and after its agent has reported.
#pragma once

#include <optional>
#include <string>

#include "core/model/hardware.h"
#include "core/model/instance.h"

namespace inspan::autoscaler {

// Returns the hardware that the machine's agent is likely to find, going by the catalog.
Hardware expected_hardware(const MachineType& machine);

// Returns the hardware that was found, with its fleet's settings and its InstanceSpec, and with the size and the GPU
// names that it was sold under.
Hardware instance_hardware(Hardware found, const CloudFleet& fleet, InstanceSpec instance_spec);

}  // namespace inspan::autoscaler
