// CPU architectures, GPU vendors, and the known facts about GPU models, of which a price list gives only the name.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

enum class CpuArch : std::uint8_t { x86, arm };
INSPAN_VALUES(CpuArch, x86, arm)

#ifdef __aarch64__
inline constexpr CpuArch kOwnArch = CpuArch::arm;
#else
inline constexpr CpuArch kOwnArch = CpuArch::x86;
#endif

enum class GpuVendor : std::uint8_t { nvidia, amd, google, intel, tenstorrent };
INSPAN_VALUES(GpuVendor, nvidia, amd, google, intel, tenstorrent)

struct ComputeCapability {
  int major = 0;
  int minor = 0;

  friend auto operator<=>(const ComputeCapability&, const ComputeCapability&) = default;
};
INSPAN_FIELDS(ComputeCapability, major, minor)

struct GpuModel {
  std::string_view name;
  int gigabytes = 0;  // The memory of the variant that goes by the bare name.
  std::optional<ComputeCapability> compute_capability;
  bool nvlink = false;  // A machine with several of these GPUs connects them with NVLink.
  GpuVendor vendor = GpuVendor::nvidia;
};

// Returns the model of that name, in any letter case, or null if it is unknown.
const GpuModel* find_gpu_model(std::string_view name);

// Returns the size that a card is sold as, which is what requests name. A card that reports 22.5GB is a 24GB card.
Bytes nominal_size(Bytes reported);

}  // namespace inspan
