#include "core/model/usage.h"

#include <algorithm>

namespace inspan {

Capacity capacity_of(const CapacityParts& parts, const ResourceHours& jobs) {
  const double measured = std::min(jobs.measured, jobs.granted);
  const double unused = jobs.measured > 0 ? jobs.unused * measured / jobs.measured : 0;
  const double rest = std::max(parts.total - jobs.granted, 0.0);
  const double named = parts.held + parts.stranded + parts.unhealthy;
  const double scale = named > rest ? rest / named : 1;
  return {.total = parts.total,
          .granted = jobs.granted,
          .used = std::max(measured - unused, 0.0),
          .unused = unused,
          .unmeasured = jobs.granted - measured,
          .held = parts.held * scale,
          .stranded = parts.stranded * scale,
          .unhealthy = parts.unhealthy * scale,
          .free = std::max(rest - named, 0.0),
          .overlap = std::max(jobs.granted - parts.total, 0.0)};
}

double in_hours(Duration span) {
  return std::chrono::duration<double, std::ratio<3600>>(span).count();
}

ByResource<double> in_units(MilliGpus gpus, Millicores cpus, Bytes memory) {
  return {static_cast<double>(gpus.value) / 1000, static_cast<double>(cpus.value) / 1000,
          static_cast<double>(memory.value) / static_cast<double>(kGigabyte.value)};
}

Requested requested_of(const Resources& asked, const Grant& grant) {
  Requested requested{.cpus = asked.cpu ? asked.cpu->count.min.value_or(grant.cpus) : grant.cpus,
                      .memory = asked.memory ? asked.memory->min.value_or(grant.memory) : grant.memory};
  if (!asked.gpu) return requested;
  const std::optional<Share>& share = asked.gpu->share;
  // What part of a GPU so many bytes are depends on the GPU.
  const bool asks_memory = share && (share->memory || share->memory_part);
  requested.gpus =
      asks_memory ? grant.gpus() : (share ? *share->compute : kWholeGpu) * asked.gpu->count.min.value_or(0);
  return requested;
}

}  // namespace inspan
