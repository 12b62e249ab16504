// The `resources` mapping.
#pragma once

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

const Table<Resources>& resources_table();

extern const Codec<GpuRequest> kGpu;

// `key` is memory or compute.
Result<> read_share_flag(std::string_view key, const Field& flag, Resources& resources);

}  // namespace inspan::config
