#include "core/model/gpu_models.h"

#include <algorithm>
#include <array>

#include "base/text/text.h"

namespace inspan {
namespace {

constexpr GpuModel nvidia(std::string_view name, int gigabytes, int capability, bool nvlink = false) {
  return {name, gigabytes, ComputeCapability{capability / 10, capability % 10}, nvlink};
}

constexpr GpuModel amd(std::string_view name, int gigabytes) {
  return {name, gigabytes, std::nullopt, false, GpuVendor::amd};
}

// clang-format off
constexpr std::array kModels{
    nvidia("K80", 12, 37), nvidia("M60", 8, 52), nvidia("P4", 8, 61), nvidia("P40", 24, 61), nvidia("P100", 16, 60),
    nvidia("V100", 16, 70, true), nvidia("T4", 16, 75), nvidia("T4G", 16, 75), nvidia("RTX6000", 24, 75),
    nvidia("A100", 40, 80, true), nvidia("A30", 24, 80), nvidia("A10", 24, 86), nvidia("A10G", 24, 86),
    nvidia("A40", 48, 86), nvidia("A4000", 16, 86), nvidia("A5000", 24, 86), nvidia("A6000", 48, 86),
    nvidia("RTX3060", 12, 86), nvidia("RTX3090", 24, 86), nvidia("L4", 24, 89), nvidia("L40", 48, 89),
    nvidia("L40S", 48, 89), nvidia("RTX4060", 8, 89), nvidia("RTX4070", 12, 89), nvidia("RTX4090", 24, 89),
    nvidia("RTX5880Ada", 48, 89), nvidia("RTX6000Ada", 48, 89), nvidia("H100", 80, 90, true),
    nvidia("H100NVL", 94, 90), nvidia("H200", 141, 90, true), nvidia("GH200", 96, 90), nvidia("B200", 180, 100, true),
    nvidia("RTX5070", 12, 120), nvidia("RTX5090", 32, 120), nvidia("RTXPRO6000", 96, 120),
    amd("MI25", 16), amd("MI300X", 192), amd("MI325X", 256), amd("V520", 8),
    GpuModel{"Gaudi2", 96, std::nullopt, false, GpuVendor::intel}};
// clang-format on

}  // namespace

const GpuModel* find_gpu_model(std::string_view name) {
  const auto* const found =
      std::ranges::find_if(kModels, [name](const GpuModel& model) { return equals_ignore_case(model.name, name); });
  return found == kModels.end() ? nullptr : found;
}

Bytes nominal_size(Bytes reported) {
  // Firmware and ECC take up to 7% of a card.
  for (const int gigabytes : {4, 6, 8, 10, 11, 12, 16, 20, 24, 32, 40, 48, 64, 72, 80, 94, 96, 141, 180, 192, 288}) {
    const Bytes sold = kGigabyte * gigabytes;
    if (reported <= sold + kGigabyte / 2 && reported * 100 >= sold * 93) return sold;
  }
  return kGigabyte * ((reported + kGigabyte / 2).value / kGigabyte.value);
}

}  // namespace inspan
