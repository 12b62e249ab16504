// A rented machine as the scheduler sees it, before and after its agent has spoken.
#pragma once

#include <optional>
#include <string>

#include "core/model/hardware.h"
#include "core/model/rental.h"

namespace inspan::autoscaler {

// What its agent is likely to find, going by the catalog.
Hardware expected_of(const MachineType& machine);

// What was found, with the terms of its fleet and its lease, and with the size and the names that it was sold under.
Hardware leased(Hardware found, const CloudFleet& fleet, Lease lease);

}  // namespace inspan::autoscaler
