#include "core/model/hardware.h"

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan {

Bytes usable_memory(const Hardware& hardware, Bytes booked) {
  if (!hardware.lease || hardware.lease->found_memory >= hardware.memory) return booked;
  return {static_cast<std::int64_t>(static_cast<__int128_t>(booked.value) * hardware.lease->found_memory.value /
                                    hardware.memory.value)};
}

Microdollars prorated_price(const Hardware& hardware, MilliGpus gpus, Millicores cpus, Bytes memory) {
  if (!hardware.price) return {};
  const auto ratio = [](auto part, auto whole) {
    return static_cast<double>(part.value) / static_cast<double>(whole.value);
  };
  double part = (ratio(cpus, hardware.cpus) + ratio(memory, hardware.memory)) / 2;
  if (!hardware.gpus.empty()) part = 0.2 * part + 0.8 * ratio(gpus, kWholeGpu * std::ssize(hardware.gpus));
  return {static_cast<std::int64_t>(part * static_cast<double>(hardware.price->value))};
}

std::optional<std::string> enforcement_warning(const Hardware& hardware) {
  std::vector<std::string> missing;
  if (!hardware.enforcement.cpu) missing.emplace_back("CPU limits");
  if (!hardware.enforcement.memory) missing.emplace_back("memory limits");
  if (!hardware.enforcement.devices && !hardware.gpus.empty()) missing.emplace_back("GPU access limits");
  if (missing.empty()) return std::nullopt;
  return fmt::format("{} are not enforced ({})", listed(missing), hardware.enforcement.cause);
}

}  // namespace inspan
