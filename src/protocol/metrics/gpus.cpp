#include "protocol/metrics/gpus.h"

#include <algorithm>

#include <fmt/core.h>

namespace inspan::metrics {
namespace {

using namespace series;

std::string pod_of(const Tenant& tenant) {
  return tenant.pod.empty() ? fmt::format("{}-{}", tenant.run, tenant.key.job) : tenant.pod;
}

std::string text_of(std::optional<int> number) {
  return number ? std::to_string(*number) : "";
}

std::optional<double> divided(std::optional<std::int64_t> amount, double divisor) {
  return amount ? std::optional(static_cast<double>(*amount) / divisor) : std::nullopt;
}

struct ActivitySeries {
  const Series& sm;
  const Series& tensor;
  const Series& memory_bandwidth;
  const Series& power;
};
constexpr ActivitySeries kActivityOfGpu{inspan_gpu_sm_active_ratio, inspan_gpu_tensor_active_ratio,
                                        inspan_gpu_memory_bandwidth_ratio, inspan_gpu_power_watts};
constexpr ActivitySeries kActivityOfJob{inspan_job_gpu_sm_active_ratio, inspan_job_gpu_tensor_active_ratio,
                                        inspan_job_gpu_memory_bandwidth_ratio, inspan_job_gpu_power_watts};

void add_activity(Page& page, const ActivitySeries& series, const GpuActivity& activity, Labels labels) {
  page.add(series.sm, divided(activity.sm_percent, 100), labels);
  page.add(series.tensor, divided(activity.tensor_percent, 100), labels);
  page.add(series.memory_bandwidth, divided(activity.memory_bandwidth_percent, 100), labels);
  page.add(series.power, divided(activity.power_milliwatts, 1000), labels);
}

// Calls `visit` with each job on the GPU, its grant there, and that grant's index among the job's.
template <class Visit>
void for_each_tenant(const NodeGpus& node, const Gpu& gpu, Visit visit) {
  for (const Tenant& tenant : node.tenants) {
    const auto device = std::ranges::find(tenant.devices, gpu.uuid, &DeviceGrant::uuid);
    if (device != tenant.devices.end()) visit(tenant, *device, device - tenant.devices.begin());
  }
}

void add_tenant_usage(Page& page, const NodeGpus& node, const Gpu& gpu, const GpuGauges& gauges) {
  for_each_tenant(node, gpu, [&](const Tenant& tenant, const DeviceGrant& device, std::ptrdiff_t place) {
    if (!node.shows(tenant)) return;
    const std::string pod = pod_of(tenant);
    const std::string index = std::to_string(place);
    const std::array<std::string_view, 5> labels{
        tenant.project, pod, tenant.pod.empty() ? std::string_view("main") : tenant.container, index, gpu.uuid};
    page.add(hami_vgpu_memory_limit_bytes, std::min(device.memory, gpu.memory), labels);
    if (const auto& mig = gpu.mig) {
      page.add(hami_mig_device_info, 1, labels,
               {gpu.uuid, mig->profile, text_of(mig->gpu_instance), text_of(mig->compute_instance)});
    }
    const auto own = std::ranges::find(gauges.tenants, tenant.key, &AttemptGauges::key);
    if (own == gauges.tenants.end()) return;
    page.add(hami_vgpu_memory_used_bytes, own->memory, labels);
    page.add(hami_container_device_memory_bytes, own->memory, labels);
    page.add(hami_container_device_utilization_ratio, own->utilization_percent, labels);
    page.add(hami_container_last_kernel_elapsed_seconds, own->since_launch, labels);
    page.add(hami_vgpu_memory_context_bytes, own->unseen, labels);
    page.add(hami_vgpu_memory_buffer_bytes, own->allocated, labels);
    add_activity(page, kActivityOfJob, own->activity, labels);
  });
}

}  // namespace

void add_grants(Page& page, const NodeGpus& node) {
  const auto percent = [](MilliGpus part) { return part * 100; };
  for (const Gpu& gpu : node.gpus) {
    Bytes memory;
    MilliGpus compute;
    int tenants = 0;
    for_each_tenant(node, gpu, [&](const Tenant& tenant, const DeviceGrant& device, std::ptrdiff_t /*unused*/) {
      // The grant of a whole GPU includes the driver's reserve, which these series leave out.
      const Bytes granted = std::min(device.memory, gpu.memory);
      memory += granted;
      compute += device.compute;
      ++tenants;
      if (!node.shows(tenant)) return;
      const std::string pod = pod_of(tenant);
      const std::array<std::string_view, 5> labels{tenant.project, node.node, pod, "0", gpu.uuid};
      page.add(hami_vgpu_memory_allocated_bytes, granted, labels);
      page.add(hami_vgpu_core_allocated_ratio, percent(device.compute), labels);
    });
    const std::string index = std::to_string(gpu.index);
    const std::array<std::string_view, 4> labels{node.node, gpu.uuid, index, gpu.product};
    page.add(hami_gpu_memory_limit_bytes, gpu.memory, labels);
    page.add(hami_gpu_core_limit_ratio, 100, labels);
    page.add(hami_gpu_memory_allocated_bytes, memory, labels, {"100"});
    page.add(hami_gpu_core_allocated_ratio, percent(compute), labels);
    page.add(hami_gpu_shared_count, tenants, labels);
    page.add(hami_node_gpu_overview, memory, labels, {"100", std::to_string(gpu.memory.value / kMegabyte.value)});
    page.add(hami_node_gpu_memory_allocated_ratio,
             static_cast<double>(memory.value) / static_cast<double>(gpu.memory.value), labels);
    if (const auto& mig = gpu.mig) {
      page.add(hami_node_gpu_mig_instance_info, 1,
               {node.node, mig->card_uuid, text_of(mig->card_index), gpu.uuid, mig->profile, text_of(mig->gpu_instance),
                text_of(mig->compute_instance), text_of(mig->start), text_of(mig->size)});
    }
  }
}

void add_usage(Page& page, const NodeGpus& node, const std::vector<GpuGauges>& gauges) {
  for (const Gpu& gpu : node.gpus) {
    const auto own = std::ranges::find(gauges, gpu.uuid, &GpuGauges::uuid);
    if (own == gauges.end()) continue;
    const std::string index = std::to_string(gpu.index);
    const std::array<std::string_view, 4> labels{node.node, gpu.uuid, index, gpu.product};
    page.add(hami_host_gpu_memory_used_bytes, own->memory, labels);
    page.add(hami_host_gpu_utilization_ratio, own->utilization_percent, labels);
    page.add(hami_host_gpu_memory_controller_utilization_ratio, own->memory_busy_percent, Labels(labels).subspan(1));
    add_activity(page, kActivityOfGpu, own->activity, labels);
    page.add(inspan_gpu_energy_joules_total, divided(own->energy_millijoules, 1000), labels);
    page.add(inspan_gpu_temperature_celsius, own->temperature_celsius, labels);
    if (const auto& throttle = own->activity.throttle) page.add(inspan_gpu_throttle, 1, labels, {name_of(*throttle)});
    add_tenant_usage(page, node, gpu, *own);
  }
}

}  // namespace inspan::metrics
