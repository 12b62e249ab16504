// Codecs for the fields that stop idle runs.
#pragma once

#include "config/schema/table.h"
#include "core/model/project_policy.h"

namespace inspan::config {

extern const Codec<UtilizationPolicy> kUtilizationPolicy;
extern const Codec<IdleRule> kIdleRule;
extern const Codec<Duration> kAtLeastOneSecond;  // A duration of at least one second.

}  // namespace inspan::config
