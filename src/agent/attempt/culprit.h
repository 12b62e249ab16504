// Classifies the error of a failed start as the fault of the job, of the node, or of a mismatch between the two.
#pragma once

#include "base/types/result.h"
#include "core/model/attempt.h"

namespace inspan::attempt {

// Returns the culprit that an error's kind implies, or `otherwise` if the error could be anybody's. An `unfit` error is
// a mismatch: another node may have what this one lacks, such as an account or a route to a registry. Whatever the
// result, the agent then checks its node, and attributes the failure to any fault that it finds.
Culprit culprit_of(const Error& error, Culprit otherwise);

}  // namespace inspan::attempt
