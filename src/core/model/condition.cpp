#include "core/model/condition.h"

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan {

bool are_negligible(const std::vector<ForeignProcess>& outsiders) {
  Bytes all;
  Bytes for_cuda;
  for (const ForeignProcess& outsider : outsiders) {
    all += outsider.memory;
    if (!outsider.graphics) for_cuda += outsider.memory;
  }
  return all <= kGigabyte * 2 && for_cuda <= kMegabyte * 512;
}

std::string to_text(const ForeignProcess& outsider) {
  if (outsider.name.empty()) return fmt::format("unknown processes hold {}", to_text(outsider.memory));
  return fmt::format("{} (process {} of {}) holds {}", printable(outsider.name), outsider.pid,
                     printable(outsider.owner), to_text(outsider.memory));
}

}  // namespace inspan
