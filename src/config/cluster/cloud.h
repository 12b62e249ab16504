// Codecs for the file of a fleet that rents its machines, and for a volume's file.
#pragma once

#include "config/schema/table.h"
#include "core/model/instance.h"

namespace inspan::config {

extern const Codec<CloudFleet> kCloudFleet;
extern const Codec<VolumeSpec> kVolumeFile;

}  // namespace inspan::config
