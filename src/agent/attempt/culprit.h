// Tells from an error whose fault it is that an attempt did not start.
#pragma once

#include "base/types/result.h"
#include "core/model/attempt.h"

namespace inspan::attempt {

// An error is `unfit` if another node may have what this one lacks, such as an account or a way to a registry.
// `otherwise` is for an error that could be anybody's. Whatever this says, the agent then checks its node, and puts the
// failure down to any fault that it finds.
Culprit culprit_of(const Error& error, Culprit otherwise);

}  // namespace inspan::attempt
