// Parses the short forms of resources, such as "8GB..", "arm:4..8" and "A100,H100:40GB..:2".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"
#include "core/model/spec.h"

namespace inspan::config {

// The cores of a `cpu` that names no count, as in dstack.
inline constexpr Range<Millicores> kDefaultCores = {kCore * 2, std::nullopt};

Result<Range<Bytes>> parse_size_range(std::string_view text);
Result<Range<Millicores>> parse_core_range(std::string_view text);
Result<int> parse_gpu_count(std::string_view text);
Result<Range<int>> parse_gpu_range(std::string_view text);
Result<MilliGpus> parse_gpu_amount(std::string_view text);  // Takes 8 or 0.5.

inline constexpr MilliGpus kMinShare{10};
Result<Share> parse_fraction(std::string_view text);

Result<CpuArch> parse_arch(std::string_view text);
Result<GpuVendor> parse_vendor(std::string_view text);
// Takes one name, or several joined by commas.
Result<std::vector<std::string>> parse_gpu_names(std::string_view text);
Result<ComputeCapability> parse_compute_capability(std::string_view text);

Result<CpuRequest> parse_cpu(std::string_view text);
Result<GpuRequest> parse_gpu(std::string_view text);

}  // namespace inspan::config
