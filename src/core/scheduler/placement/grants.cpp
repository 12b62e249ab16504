#include "core/scheduler/placement/grants.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan::scheduler {
namespace {

template <class Amount>
void explain_default(std::string_view field, const Range<Amount>& asked, Amount reserved, Amount total,
                     Amount cpu_job_default, MilliGpus gpus, const Node& node, Grant& grant) {
  if (asked.min) return;
  std::string why = "the default for a job without a GPU";
  if (!grant.devices.empty()) {
    const Amount proportion = proportion_for(gpus, node, total, cpu_job_default);
    const Amount wanted = std::min(proportion, asked.max.value_or(proportion));
    why = fmt::format("the part for {} of {}, after {} kept for jobs without one", to_text(gpus),
                      counted(std::ssize(node.hardware->gpus), "GPU"),
                      to_text(kept_for_cpu_jobs(total, cpu_job_default)));
    if (wanted < proportion) why = "its upper bound";
    if (reserved < wanted) why = fmt::format("all that was left of {}, {}", to_text(wanted), why);
  }
  grant.reasons.push_back(fmt::format("{}: no {} given; reserved {}, {}", field, asked.max ? "lower bound" : "amount",
                                      to_text(reserved), why));
}

void explain_gpu_count(const GpuRequest& request, bool gang, Grant& grant) {
  const int count = static_cast<int>(grant.devices.size());
  if (request.count.min == count && request.count.max == count) return;
  std::string_view why = "the lower bound";
  if (count > request.count.min.value_or(0)) why = gang ? "the most that every node has free" : "to reach total_memory";
  if (count > request.count.min.value_or(0) && !gang && !request.total_memory)
    why = "since the machine was rented for it";
  if (gang && count == request.count.max) why = "the upper bound";
  grant.reasons.push_back(fmt::format("gpu: asked for {}; granted {}, {}", to_text(request.count), count, why));
}

void explain_blocks(const Node& node, bool is_cell, Grant& grant) {
  const std::int64_t blocks = *node.hardware->blocks;
  const std::int64_t taken =
      std::min(grant.memory.value / std::max<std::int64_t>(node.memory.value / blocks, 1), blocks);
  grant.reasons.push_back(fmt::format("blocks: rounded up to {} of the {}'s {}, which is {} cores, {} and {}", taken,
                                      is_cell ? "cell" : "node", counted(blocks, "block"), to_text(grant.cpus),
                                      to_text(grant.memory), counted(std::ssize(grant.devices), "GPU")));
}

void add_device(const Share* share, const DeviceUse& use, const Node& node, Grant& grant) {
  const Gpu& gpu = node.hardware->gpus[use.position];
  const bool strict = share != nullptr && share->strict && use.compute < kWholeGpu;
  const bool shared = use.memory < gpu.memory || strict;
  Bytes memory = shared ? use.memory : gpu.total_memory();
  const bool is_fraction = shared && share != nullptr && !share->memory;
  if (const Bytes others = is_fraction ? node.slightly_withheld(use.position) : Bytes{}; others.value > 0) {
    memory -= std::min(others * share->memory_part.value_or(use.compute).value / kWholeGpu.value, memory - Bytes{1});
    grant.reasons.push_back(fmt::format("gpu: its part of what other processes leave of GPU {}, of which they hold {}",
                                        gpu.index, to_text(others)));
  } else if (is_fraction && gpu.reserved.value > 0) {
    grant.reasons.push_back(fmt::format("gpu: its part of what the driver leaves of GPU {}, of which it keeps {}",
                                        gpu.index, to_text(gpu.reserved)));
  }
  grant.devices.push_back({gpu.uuid, gpu.index, gpu.name, memory, use.compute, use.part, shared, strict});
}

void trim_memory(const Hardware& hardware, Grant& grant) {
  const Bytes usable = usable_memory(hardware, grant.memory);
  if (usable == grant.memory) return;
  const Bytes found = hardware.lease->found_memory;
  grant.reasons.push_back(fmt::format("memory: trimmed from {} to {}, since the machine is sold as {} and has {}",
                                      to_text(grant.memory), to_text(usable), to_text(hardware.memory),
                                      to_text(found)));
  grant.booked_memory = std::exchange(grant.memory, usable);
  if (grant.memory_limit) grant.memory_limit = std::min(*grant.memory_limit, found);
}

}  // namespace

Grant grant_of(const Demand& demand, const DemandPart& part, const Use& use, const Node& node, const Node& sized_on) {
  const Resources& asked = part.resources;
  const Range<Millicores> cpus = asked.cpu ? asked.cpu->count : Range<Millicores>{};
  const Range<Bytes> memory = asked.memory.value_or(Range<Bytes>{});
  Grant grant{.cpus = use.cpus, .memory = use.memory, .ports = part.ports};
  if (cpus.max) grant.cpu_limit = std::max(*cpus.max, use.cpus);
  if (memory.max) grant.memory_limit = std::max(*memory.max, use.memory);
  for (const DeviceUse& device : use.devices) add_device(part.share(), device, node, grant);
  if (node.hardware->price) grant.price = prorated_price(*node.hardware, grant.gpus(), use.cpus, use.memory);
  if (sized_on.kind->hardware().blocks) {
    explain_blocks(sized_on, &sized_on != &node, grant);
    trim_memory(*node.hardware, grant);
    return grant;
  }
  if (asked.gpu) explain_gpu_count(*asked.gpu, demand.is_gang(), grant);
  if (part.has_raised_share) {
    grant.reasons.emplace_back(
        "gpu: reserved 50% of the time, which a share takes while it waits in a collective for another node");
  }
  const MilliGpus gpus = sizing_gpus(use, node);
  explain_default("cpu", cpus, use.cpus, sized_on.kind->hardware().cpus, kDefaultCpus, gpus, sized_on, grant);
  explain_default("memory", memory, use.memory, sized_on.memory, kDefaultMemory, gpus, sized_on, grant);
  trim_memory(*node.hardware, grant);
  return grant;
}

Use use_of(const Grant& grant, const Node& node) {
  const std::vector<Gpu>& gpus = node.hardware->gpus;
  Use use{grant.cpus, grant.booked_memory.value_or(grant.memory)};
  for (const DeviceGrant& device : grant.devices) {
    const auto gpu = std::ranges::find(gpus, device.uuid, &Gpu::uuid);
    if (gpu == gpus.end()) continue;
    use.devices.push_back(
        {static_cast<int>(gpu - gpus.begin()), std::min(device.memory, gpu->memory), device.compute, device.part});
  }
  return use;
}

}  // namespace inspan::scheduler
