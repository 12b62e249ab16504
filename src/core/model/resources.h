// The resources that one job requests.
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

// A request for a fraction of each GPU. At least one amount is given.
struct Share {
  // If this is absent, the share has the same fraction of the GPU's memory as of its time.
  std::optional<Bytes> memory;
  std::optional<MilliGpus> compute;  // If this is absent, no GPU time is reserved.
  bool strict = false;               // The job gets no more time than `compute`, even while the GPU is idle.
  // A fraction in place of `memory`, for a pod or for a share whose time was raised.
  std::optional<MilliGpus> memory_part;

  friend auto operator<=>(const Share&, const Share&) = default;
};
INSPAN_FIELDS(Share, memory, compute, strict, memory_part)

struct GpuRequest {
  std::optional<GpuVendor> vendor;
  std::vector<std::string> names;  // The acceptable models. An empty list allows any.
  Range<int> count{1, std::nullopt};
  std::optional<Range<Bytes>> memory;  // The memory of each GPU.
  std::optional<Range<Bytes>> total_memory;
  std::optional<ComputeCapability> compute_capability;  // A minimum.
  std::optional<Share> share;

  friend auto operator<=>(const GpuRequest&, const GpuRequest&) = default;
};
INSPAN_FIELDS(GpuRequest, vendor, names, count, memory, total_memory, compute_capability, share)

// The request of each job. A field that the user left out stays absent, since its default depends on the node.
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
