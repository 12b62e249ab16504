// The codec for the file of a fleet whose hosts are reached over SSH.
#pragma once

#include "config/schema/table.h"
#include "core/model/fleet.h"

namespace inspan::config {

// Reading fills in each host with the settings that it inherits from the fleet, and the long form has them on each
// host.
extern const Codec<FleetSpec> kFleet;

// The file of a fleet that rents its machines uses these codecs too.
extern const Codec<std::string> kFleetName;
extern const Codec<int> kBlocks;
extern const Codec<std::map<std::string, std::string>> kLabels;
extern const Codec<bool> kPlacement;

}  // namespace inspan::config
