// Generates names for runs that were given none.
#pragma once

#include <string>

#include "core/model/attempt.h"

namespace inspan::control {

// Returns a name such as brave-otter-12. Each `variant` gives another name, for when a user has taken the first.
std::string generated_name(RunId id, int variant);

}  // namespace inspan::control
