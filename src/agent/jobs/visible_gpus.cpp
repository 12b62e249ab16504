// Both vendors' drivers list only the GPUs that a process can open, and number those from 0. Many programs, vLLM and
// DeepSpeed among them, take each entry of the variables for such a number, although the drivers also accept UUIDs.
#include "agent/jobs/visible_gpus.h"

#include <algorithm>
#include <functional>

#include "agent/gpus/amd.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

using Gpus = std::vector<Gpu>;

struct VendorGpus {
  Gpus all;  // The node's GPUs of this vendor, in the order of their indices.
  Gpus granted;
};

VendorGpus gpus_of(GpuVendor vendor, const Hardware& hardware, const Grant& grant) {
  VendorGpus gpus;
  for (const Gpu& gpu : hardware.gpus) {
    if (gpu.vendor != vendor) continue;
    gpus.all.push_back(gpu);
    if (std::ranges::count(grant.devices, gpu.uuid, &DeviceGrant::uuid) > 0) gpus.granted.push_back(gpu);
  }
  return gpus;
}

template <class Entry>
std::string list_of(const Gpus& gpus, Entry entry) {
  std::vector<std::string> entries;
  for (const Gpu& gpu : gpus) entries.push_back(fmt::format("{}", std::invoke(entry, gpu)));
  return joined(entries, ",");
}

std::string numbered_from_zero(const Gpus& gpus) {
  return list_of(gpus, [next = 0](const Gpu& /*gpu*/) mutable { return next++; });
}

// Returns whether the job is confined to its own GPUs. A container that can open another job's GPU is never started.
// WSL2 is the exception, since all of its GPUs have one device file.
bool opens_only_own_gpus(const Hardware& hardware, const attempt::Job& job) {
  if (std::ranges::count(hardware.gpus, kNoDeviceMinor, &Gpu::device_minor) > 0) return false;
  return hardware.enforcement.devices || job.container;
}

// Returns why CUDA might not give the granted GPUs the numbers that NVML gives them, for a job that can open every GPU.
// A wrong number would put the job on another job's GPU.
std::optional<std::string> why_indices_are_unsafe(const VendorGpus& nvidia,
                                                  const std::vector<GpuCondition>& conditions) {
  if (std::ranges::any_of(nvidia.all, [](const Gpu& gpu) { return gpu.mig.has_value(); }))
    return "a card of the node is in MIG mode";
  if (!std::ranges::is_sorted(nvidia.all, {}, &Gpu::pci_address))
    return "the driver does not list the node's GPUs in the order of their PCI addresses";
  for (int index = 0; index < nvidia.granted.back().index; ++index) {
    const auto gpu = std::ranges::find(nvidia.all, index, &Gpu::index);
    if (gpu == nvidia.all.end()) return fmt::format("GPU {} is missing", index);
    const auto condition = std::ranges::find(conditions, gpu->uuid, &GpuCondition::uuid);
    if (condition == conditions.end()) continue;
    if ((condition->fault && condition->fault->lasts) || (condition->outage && !condition->outage->routine))
      return fmt::format("GPU {} has failed", index);
  }
  return std::nullopt;
}

std::string cuda_visible_devices(const VendorGpus& nvidia, bool confined, const std::vector<GpuCondition>& conditions,
                                 attempt::Job& job) {
  if (nvidia.granted.empty()) return "";
  if (nvidia.granted.front().mig) {
    // In other cases a job may be able to open a MIG instance that is not offered, and CUDA would take the first that
    // it finds.
    const bool has_no_other = job.container ? !job.container->privileged : job.in_pod && nvidia.all.size() == 1;
    return has_no_other ? "0" : list_of(nvidia.granted, &Gpu::uuid);
  }
  if (confined) return numbered_from_zero(nvidia.granted);
  const std::optional<std::string> doubt = why_indices_are_unsafe(nvidia, conditions);
  if (!doubt) return list_of(nvidia.granted, &Gpu::index);
  job.notices.push_back(
      fmt::format("CUDA_VISIBLE_DEVICES has UUIDs, which some programs refuse: the job can open all of the node's "
                  "GPUs, and their numbers are uncertain because {}",
                  *doubt));
  return list_of(nvidia.granted, &Gpu::uuid);
}

// Returns ROCR_VISIBLE_DEVICES. ROCm knows a whole card by its UUID, if the card has one, and any GPU by its position
// among all that the kernel has.
std::string rocr_visible_devices(const Gpus& granted) {
  const std::vector<int> minors = gpus::rocm_render_minors();
  return list_of(granted, [&](const Gpu& gpu) {
    if (gpu.uuid.starts_with("GPU-")) return gpu.uuid;
    return std::to_string(std::ranges::find(minors, gpu.device_minor) - minors.begin());
  });
}

}  // namespace

void set_gpu_variables(const api::Assignment& assignment, const Hardware& hardware,
                       const std::vector<GpuCondition>& conditions, attempt::Job& job) {
  const VendorGpus nvidia = gpus_of(GpuVendor::nvidia, hardware, assignment.grant);
  const VendorGpus amd = gpus_of(GpuVendor::amd, hardware, assignment.grant);
  const bool confined = opens_only_own_gpus(hardware, job);
  auto& variables = job.environment;
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"})
    variables.erase(name);

  variables["NVIDIA_VISIBLE_DEVICES"] = nvidia.granted.empty() ? "void" : list_of(nvidia.granted, &Gpu::uuid);
  // CUDA's own order puts the fastest GPU first, while NVML's follows the PCI addresses.
  if (!nvidia.granted.empty()) variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  // Ray refuses a CUDA_VISIBLE_DEVICES that differs from HIP's, so a job on AMD's GPUs has one only where it needs one.
  if (amd.granted.empty() || !nvidia.granted.empty() || (!confined && !nvidia.all.empty()))
    variables["CUDA_VISIBLE_DEVICES"] = cuda_visible_devices(nvidia, confined, conditions, job);

  // ROCr's variable hides GPUs from all of ROCm, and HIP numbers those that are left. Ray refuses ROCr's variable
  // without HIP's.
  const bool can_open_others = !confined && !amd.all.empty() && !(job.in_pod && amd.granted == amd.all);
  if (can_open_others) variables["ROCR_VISIBLE_DEVICES"] = rocr_visible_devices(amd.granted);
  if (can_open_others || !amd.granted.empty()) variables["HIP_VISIBLE_DEVICES"] = numbered_from_zero(amd.granted);

  for (const char* name : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}) {
    if (assignment.secret.env.contains(name))
      job.notices.push_back(fmt::format("{} names the granted GPUs, and not what `env` set", name));
  }
  const auto order = assignment.secret.env.find("CUDA_DEVICE_ORDER");
  if (order != assignment.secret.env.end() && order->second != variables["CUDA_DEVICE_ORDER"])
    job.notices.emplace_back(
        "CUDA_DEVICE_ORDER is PCI_BUS_ID, which the GPUs' numbers rely on, and not what `env` set");
}

}  // namespace inspan::agent
