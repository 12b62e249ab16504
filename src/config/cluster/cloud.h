// The files of fleets that rent their machines, and of volumes.
#pragma once

#include "config/schema/table.h"
#include "core/model/rental.h"

namespace inspan::config {

extern const Codec<CloudFleet> kCloudFleet;
extern const Codec<VolumeSpec> kVolumeFile;

}  // namespace inspan::config
