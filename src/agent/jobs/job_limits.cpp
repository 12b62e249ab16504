#include "agent/jobs/job_limits.h"

#include <algorithm>
#include <cstdint>

#include "agent/cgroups/pids.h"
#include "agent/gpus/amd.h"

namespace inspan::agent {
namespace {

// Returns the job's limit on processes and threads, which is its part of the node's budget by its cores. A small job
// may have more, since libraries start threads by the size of the node. No job may have the whole budget.
int process_limit_of(const Grant& grant, const Hardware& hardware) {
  constexpr std::int64_t kSmallJobProcessLimit = 32'768;
  static const std::int64_t budget = cgroups::node_process_budget();
  const std::int64_t part = budget * grant.cpus.value / std::max<std::int64_t>(hardware.cpus.value, 1);
  return static_cast<int>(std::clamp(part, std::min(kSmallJobProcessLimit, budget / 3), budget * 7 / 8));
}

}  // namespace

Result<cgroups::Limits> limits_of(const Grant& grant, const Hardware& hardware) {
  cgroups::Limits limits{grant.cpus, grant.cpu_limit, grant.memory, grant.memory_limit};
  limits.process_limit = process_limit_of(grant, hardware);
  const auto is_granted = [&](const Gpu& gpu) {
    return std::ranges::count(grant.devices, gpu.uuid, &DeviceGrant::uuid) > 0;
  };
  if (std::ranges::count_if(hardware.gpus, is_granted) != std::ssize(grant.devices)) {
    return fail(ErrorKind::failed, "the node no longer has a GPU that was granted");
  }
  // The lists must not have duplicates: MIG instances share their card's minor, and AMD's GPUs share one of their
  // files.
  const auto add = [](auto& list, const auto& item, const auto& granted) {
    if (std::ranges::count(list, item) + std::ranges::count(granted, item) == 0) list.push_back(item);
  };
  for (const bool granted : {true, false}) {
    for (const Gpu& gpu : hardware.gpus) {
      if (is_granted(gpu) != granted) continue;
      if (gpu.vendor == GpuVendor::nvidia && gpu.device_minor != kNoDeviceMinor)
        add(granted ? limits.granted_gpu_minors : limits.other_gpu_minors, gpu.device_minor, limits.granted_gpu_minors);
      for (const DeviceFile& file : gpu.files)
        add(granted ? limits.granted_files : limits.other_files, file, limits.granted_files);
    }
  }
  // ROCm would also use, and number, the GPUs that are not offered, such as a processor's built-in graphics.
  if (std::ranges::count(hardware.gpus, GpuVendor::amd, &Gpu::vendor) > 0) {
    for (const DeviceFile& file : gpus::amd_drm_files()) add(limits.other_files, file, limits.granted_files);
  }
  return limits;
}

}  // namespace inspan::agent
