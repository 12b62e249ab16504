// What one job asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "base/types/quantity.h"
#include "core/model/hardware.h"

namespace inspan {

struct CpuRequest {
  std::optional<CpuArch> arch;
  Range<Millicores> count;

  friend auto operator<=>(const CpuRequest&, const CpuRequest&) = default;
};
INSPAN_FIELDS(CpuRequest, arch, count)

// Part of each GPU. At least one amount is given.
struct Share {
  std::optional<Bytes> memory;           // absent: the same part as of its time
  std::optional<MilliGpus> compute;      // absent reserves none
  bool strict = false;                   // it gets no more time than that even while the GPU is idle
  std::optional<MilliGpus> memory_part;  // in place of `memory`: a pod's, or that of a share whose time was raised

  friend auto operator<=>(const Share&, const Share&) = default;
};
INSPAN_FIELDS(Share, memory, compute, strict, memory_part)

struct GpuRequest {
  std::optional<GpuVendor> vendor;
  std::vector<std::string> names;  // any of these; empty means any name
  Range<int> count{1, std::nullopt};
  std::optional<Range<Bytes>> memory;  // of each GPU
  std::optional<Range<Bytes>> total_memory;
  std::optional<ComputeCapability> compute_capability;  // a minimum
  std::optional<Share> share;

  friend auto operator<=>(const GpuRequest&, const GpuRequest&) = default;
};
INSPAN_FIELDS(GpuRequest, vendor, names, count, memory, total_memory, compute_capability, share)

// For each job. What was left out stays absent, since its default depends on the node.
struct Resources {
  std::optional<CpuRequest> cpu;
  std::optional<Range<Bytes>> memory;
  std::optional<GpuRequest> gpu;
  std::optional<Range<Bytes>> disk;
  std::optional<Bytes> shm_size;

  friend auto operator<=>(const Resources&, const Resources&) = default;
};
INSPAN_FIELDS(Resources, cpu, memory, gpu, disk, shm_size)

}  // namespace inspan
