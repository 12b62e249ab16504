// Every Prometheus series that the server and the agent export. docs/operators/metrics.md is generated from these, and
// a test holds it to them.
#pragma once

#include <array>
#include <string_view>

namespace inspan::metrics {

struct Series {
  std::string_view name;
  std::string_view type;
  std::string_view labels;  // The names of the labels, joined by spaces. HAMi's series also have `zone`.
  std::string_view unit;
  std::string_view help;
  std::string_view old_name;  // The name that the series used to have in HAMi.
  bool on_agents = false;     // Agents export the series, as well as the server.

  constexpr bool has_zone() const { return name.starts_with("hami_") && name != "hami_build_info"; }
};

#define INSPAN_OF_GPU "node device_uuid device_index device_type"
#define INSPAN_OF_GRANT "namespace node pod container_index device_uuid"
#define INSPAN_OF_JOB "namespace pod container vdevice_index device_uuid"
#define INSPAN_OF_MIG " mig_uuid profile gpu_instance_id compute_instance_id"

// hami_gpu_shared_count has no type, since Prometheus keeps that ending for histograms.
// clang-format off
#define INSPAN_SERIES(EACH) \
  EACH(hami_build_info, "gauge", "version revision build_date go_version compiler platform", "1", \
       "The version of inspan", "", true) \
  EACH(hami_gpu_memory_limit_bytes, "gauge", INSPAN_OF_GPU, "bytes", \
       "Memory that can be granted", "GPUDeviceMemoryLimit") \
  EACH(hami_gpu_core_limit_ratio, "gauge", INSPAN_OF_GPU, "0-100", \
       "Time that can be granted, which is always 100", "GPUDeviceCoreLimit") \
  EACH(hami_gpu_memory_allocated_bytes, "gauge", INSPAN_OF_GPU " device_cores", "bytes", \
       "Memory granted", "GPUDeviceMemoryAllocated") \
  EACH(hami_gpu_core_allocated_ratio, "gauge", INSPAN_OF_GPU, "0-100", "Time granted", "GPUDeviceCoreAllocated") \
  EACH(hami_gpu_shared_count, "untyped", INSPAN_OF_GPU, "jobs", "Jobs on the GPU", "GPUDeviceSharedNum") \
  EACH(hami_node_gpu_overview, "gauge", INSPAN_OF_GPU " device_cores device_memory_limit", "bytes", \
       "Memory granted, with the MiB that can be as a label", "nodeGPUOverview") \
  EACH(hami_node_gpu_memory_allocated_ratio, "gauge", INSPAN_OF_GPU, "0-1", \
       "The part of its memory that is granted", "nodeGPUMemoryPercentage") \
  EACH(hami_node_gpu_mig_instance_info, "gauge", \
       "node device_uuid device_index" INSPAN_OF_MIG " placement_start placement_size", "1", \
       "A MIG instance, and the card that it is on", "nodeGPUMigInstance") \
  EACH(hami_vgpu_memory_allocated_bytes, "gauge", INSPAN_OF_GRANT, "bytes", \
       "Memory granted to a job", "vGPUMemoryAllocated") \
  EACH(hami_vgpu_core_allocated_ratio, "gauge", INSPAN_OF_GRANT, "0-100", "Time granted to a job", "vGPUCoreAllocated") \
  EACH(hami_resource_quota_used, "gauge", "namespace quota_name limit", "MiB or percent", \
       "What a project is granted, as nvidia.com/gpumem and nvidia.com/gpucores", "QuotaUsed") \
  EACH(hami_resource_quota_limit, "gauge", "namespace quota_name", "percent", \
       "A project's limit on GPUs, as nvidia.com/gpucores") \
  EACH(hami_host_gpu_memory_used_bytes, "gauge", INSPAN_OF_GPU, "bytes", "Memory in use", "HostGPUMemoryUsage", true) \
  EACH(hami_host_gpu_utilization_ratio, "gauge", INSPAN_OF_GPU, "0-100", "Time in use", "HostCoreUtilization", true) \
  EACH(hami_host_gpu_memory_controller_utilization_ratio, "gauge", "device_uuid device_index device_type", "0-100", \
       "Time that its memory is read or written", "", true) \
  EACH(hami_vgpu_memory_used_bytes, "gauge", INSPAN_OF_JOB, "bytes", \
       "Memory that a job holds, by the driver's count", "vGPU_device_memory_usage_in_bytes", true) \
  EACH(hami_vgpu_memory_limit_bytes, "gauge", INSPAN_OF_JOB, "bytes", \
       "Memory that a job is held to", "vGPU_device_memory_limit_in_bytes", true) \
  EACH(hami_container_device_memory_bytes, "gauge", INSPAN_OF_JOB, "bytes", \
       "The same as hami_vgpu_memory_used_bytes", "Device_memory_desc_of_container", true) \
  EACH(hami_container_device_utilization_ratio, "gauge", INSPAN_OF_JOB, "0-100", \
       "Time that a job uses", "Device_utilization_desc_of_container", true) \
  EACH(hami_container_last_kernel_elapsed_seconds, "gauge", INSPAN_OF_JOB, "seconds", \
       "Since a job with a share last launched", "Device_last_kernel_of_container", true) \
  EACH(hami_vgpu_memory_context_bytes, "gauge", INSPAN_OF_JOB, "bytes", \
       "What contexts and modules take of a share", "", true) \
  EACH(hami_vgpu_memory_buffer_bytes, "gauge", INSPAN_OF_JOB, "bytes", "What allocations take of a share", "", true) \
  EACH(hami_mig_device_info, "gauge", INSPAN_OF_JOB INSPAN_OF_MIG, "1", "A job's MIG instance", "MigInfo", true) \
  EACH(inspan_gpu_sm_active_ratio, "gauge", INSPAN_OF_GPU, "0-1", "The part of the GPU's SMs that is active", "", true) \
  EACH(inspan_gpu_tensor_active_ratio, "gauge", INSPAN_OF_GPU, "0-1", \
       "The part of the time in which the GPU's tensor cores work", "", true) \
  EACH(inspan_gpu_memory_bandwidth_ratio, "gauge", INSPAN_OF_GPU, "0-1", \
       "The part of the GPU's memory bandwidth that is used", "", true) \
  EACH(inspan_gpu_power_watts, "gauge", INSPAN_OF_GPU, "watts", "The power that the GPU draws", "", true) \
  EACH(inspan_gpu_energy_joules_total, "counter", INSPAN_OF_GPU, "joules", \
       "The energy that the GPU has used since its driver was loaded", "", true) \
  EACH(inspan_gpu_temperature_celsius, "gauge", INSPAN_OF_GPU, "Celsius", "The GPU's temperature", "", true) \
  EACH(inspan_gpu_throttle, "gauge", INSPAN_OF_GPU " cause", "1", \
       "What holds the GPU's clocks down: none, power, thermal or hardware", "", true) \
  EACH(inspan_job_gpu_sm_active_ratio, "gauge", INSPAN_OF_JOB, "0-1", "A job's SM activity on one GPU", "", true) \
  EACH(inspan_job_gpu_tensor_active_ratio, "gauge", INSPAN_OF_JOB, "0-1", \
       "A job's tensor activity on one GPU", "", true) \
  EACH(inspan_job_gpu_memory_bandwidth_ratio, "gauge", INSPAN_OF_JOB, "0-1", \
       "A job's use of one GPU's memory bandwidth", "", true) \
  EACH(inspan_job_gpu_power_watts, "gauge", INSPAN_OF_JOB, "watts", "A job's part of one GPU's power", "", true) \
  EACH(inspan_gpu_in_service, "gauge", INSPAN_OF_GPU, "0 or 1", "0 while the GPU is set aside") \
  EACH(inspan_gpu_outside_memory_bytes, "gauge", INSPAN_OF_GPU, "bytes", \
       "Memory held by processes that inspan did not start") \
  EACH(inspan_node_status, "gauge", "node fleet status", "1", "A node, with its status") \
  EACH(inspan_node_fault, "gauge", "node check", "0 or 1", "1 for each check that a node fails, or 0 for none") \
  EACH(inspan_node_disk_bytes, "gauge", "node path uses", "bytes", "The size of a disk that a node's jobs need") \
  EACH(inspan_node_disk_free_bytes, "gauge", "node path uses", "bytes", "What is free of that disk") \
  EACH(inspan_node_disk_free_inodes, "gauge", "node path uses", "inodes", "Its free inodes, where it has a fixed number") \
  EACH(inspan_node_idle_seconds, "gauge", "node", "seconds", "Since a connected node last had a job") \
  EACH(inspan_node_cpu_cores, "gauge", "node", "cores", "Cores that a node offers") \
  EACH(inspan_node_granted_cpu_cores, "gauge", "node", "cores", "Cores reserved on a node") \
  EACH(inspan_node_memory_bytes, "gauge", "node", "bytes", "Memory that a node offers") \
  EACH(inspan_node_granted_memory_bytes, "gauge", "node", "bytes", "Memory reserved on a node") \
  EACH(inspan_node_price_dollars, "gauge", "node fleet", "dollars", "What an hour of a node costs, if it has a price") \
  EACH(inspan_fleet_suspended, "gauge", "fleet", "0 or 1", "1 if it has stopped renting, for anyone, until it is resumed") \
  EACH(inspan_fleet_stranded_machines, "gauge", "fleet", "machines", "Those that are paid for, though silent or being deleted") \
  EACH(inspan_jobs, "gauge", "project", "jobs", "Jobs that have a node") \
  EACH(inspan_project_granted_gpus, "gauge", "project", "GPUs", "GPUs granted, a share as its part") \
  EACH(inspan_project_guaranteed_gpus, "gauge", "project", "GPUs", "GPUs in a project's guarantees") \
  EACH(inspan_queue_runs, "gauge", "project", "runs", "Runs that wait for room") \
  EACH(inspan_queue_gpus, "gauge", "project", "GPUs", "The least that those ask for") \
  EACH(inspan_queue_wait_seconds, "gauge", "project", "seconds", "How long the oldest of those has waited") \
  EACH(inspan_server_start_time_seconds, "gauge", "", "Unix time", "When the server started") \
  EACH(inspan_server_steps_total, "counter", "", "steps", "Groups of events decided and committed") \
  EACH(inspan_server_busy_seconds_total, "counter", "", "seconds", \
       "Time spent on those and on callers' questions; as its rate nears 1, the server falls behind") \
  EACH(inspan_server_snapshots_total, "counter", "", "snapshots", "Copies of the scheduler made for `why` and plans") \
  EACH(inspan_server_failed_steps_total, "counter", "", "steps", "Groups that could not be committed") \
  EACH(inspan_server_logs_stalled, "gauge", "", "0 or 1", "1 while logs wait for room on the server's disk")
// clang-format on

namespace series {
#define INSPAN_DEFINE(name, ...) inline constexpr Series name{#name, __VA_ARGS__};
INSPAN_SERIES(INSPAN_DEFINE)
#undef INSPAN_DEFINE

#define INSPAN_LIST(name, ...) &name,
inline constexpr std::array kAll{INSPAN_SERIES(INSPAN_LIST)};
#undef INSPAN_LIST
}  // namespace series

}  // namespace inspan::metrics
