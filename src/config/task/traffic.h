// Codecs for a service's probes, rate limits, autoscaling and model.
#pragma once

#include <vector>

#include "config/schema/table.h"
#include "core/model/service.h"

namespace inspan::config {

extern const Codec<std::vector<Probe>> kProbes;
extern const Codec<std::vector<RateLimit>> kRateLimits;
extern const Codec<Scaling> kScaling;
extern const Codec<ServedModel> kModel;

}  // namespace inspan::config
