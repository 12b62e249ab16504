// A fleet's file.
#pragma once

#include "config/schema/table.h"
#include "core/model/fleet.h"

namespace inspan::config {

// Each host comes with what it inherits filled in, and is written so.
extern const Codec<FleetSpec> kFleet;

// These are also a rented fleet's.
extern const Codec<std::string> kFleetName;
extern const Codec<int> kBlocks;
extern const Codec<std::map<std::string, std::string>> kLabels;
extern const Codec<bool> kPlacement;

}  // namespace inspan::config
