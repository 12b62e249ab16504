// Finds how much memory the machine has for its processors.
#pragma once

#include "base/types/quantity.h"

namespace inspan::cgroups {

// Returns the machine's memory without that of GH200's and GB200's GPUs, which the kernel counts as the machine's own.
Bytes machine_memory();

}  // namespace inspan::cgroups
