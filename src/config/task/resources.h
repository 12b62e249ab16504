// The table of the `resources` mapping, and the codec for its GPUs.
#pragma once

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

const Table<Resources>& resources_table();

extern const Codec<GpuRequest> kGpu;

}  // namespace inspan::config
