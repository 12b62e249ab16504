// How much free room a node's disk must keep.
#pragma once

#include <algorithm>

#include "base/types/quantity.h"

namespace inspan {

// With less than this free, a disk of that size is nearly full, and whoever is filling it must stop.
inline Bytes least_free_room(Bytes total) {
  return std::min(total / 32, kMegabyte * 512);
}

}  // namespace inspan
