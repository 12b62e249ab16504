// How much free space a node's disk must keep.
#pragma once

#include <algorithm>

#include "base/types/quantity.h"

namespace inspan {

// Returns the free space below which a disk of that size is nearly full, so that whoever is filling it must stop.
inline Bytes min_free_space(Bytes total) {
  return std::min(total / 32, kMegabyte * 512);
}

}  // namespace inspan
