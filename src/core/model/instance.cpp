#include "core/model/instance.h"

namespace inspan {

std::string to_text(const FleetSize& size) {
  return to_text(Range<int>{size.min, size.max});
}

}  // namespace inspan
