// The fields that stop runs which do nothing.
#pragma once

#include "config/schema/table.h"
#include "core/model/terms.h"

namespace inspan::config {

extern const Codec<UtilizationPolicy> kUtilizationPolicy;
extern const Codec<IdleRule> kIdleRule;
extern const Codec<Duration> kPatience;  // at least a second

}  // namespace inspan::config
