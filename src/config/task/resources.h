// The table of the `resources` mapping, and the codec for its GPUs.
#pragma once

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

const Table<Resources>& resources_table();

extern const Codec<GpuRequest> kGpu;

// Applies --gpu-memory, --gpu-compute or --gpu-strict to the share in `resources`. `key` is "memory", "compute" or
// "strict".
Result<> read_share_flag(std::string_view key, const Field& flag, Resources& resources);

}  // namespace inspan::config
