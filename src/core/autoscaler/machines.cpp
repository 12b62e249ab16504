#include "core/autoscaler/machines.h"

#include <algorithm>

#include "core/model/fleet.h"
#include "core/scheduler/placement/node_kind.h"

namespace inspan::autoscaler {

Hardware expected_hardware(const MachineType& machine) {
  Hardware hardware{.arch = machine.arch, .cpus = machine.cpus, .memory = machine.memory, .container_engine = "Docker"};
  hardware.enforcement = {true, true, true};
  const GpuModel* model = find_gpu_model(machine.gpu);
  const Bytes sold = machine.gpu_memory.value_or(kGigabyte * 16);
  // The driver keeps this much at worst. A share of so many bytes must not be sent to a card that turns out to lack
  // them.
  const Bytes reserved = sold * 6 / 100;
  for (int index = 0; index < machine.gpus; ++index) {
    Gpu& gpu = hardware.gpus.emplace_back(Gpu{.uuid = std::to_string(index),
                                              .index = index,
                                              .vendor = machine.vendor,
                                              .name = machine.gpu,
                                              .memory = sold - reserved,
                                              .reserved = reserved});
    if (model == nullptr) continue;
    gpu.compute_capability = model->compute_capability;
    for (int peer = 0; peer < machine.gpus && model->nvlink; ++peer) {
      if (peer != index) gpu.links.push_back({peer, LinkKind::nvlink, 1});
    }
  }
  return hardware;
}

Hardware instance_hardware(Hardware found, const CloudFleet& fleet, InstanceSpec instance_spec) {
  const MachineType& sold = instance_spec.offer.machine;
  instance_spec.found_memory = found.memory;
  // The kernel and the hypervisor keep a few percent of the memory. A machine that lacks more than that is not what was
  // sold.
  if (found.memory < sold.memory && found.memory * 100 >= sold.memory * 85) found.memory = sold.memory;
  for (Gpu& gpu : found.gpus) {
    if (std::ssize(found.gpus) == sold.gpus && gpu.vendor == sold.vendor && !gpu.mig) gpu.name = sold.gpu;
  }
  const int gpus = static_cast<int>(found.gpus.size());
  const int cores = std::max(1, static_cast<int>(found.cpus.value / kCore.value));
  if (fleet.blocks == kAutoBlocks) {
    found.blocks = gpus > 0 ? gpus : cores;
  } else if (fleet.blocks && gpus % *fleet.blocks == 0) {
    found.blocks = fleet.blocks;
  }
  if (fleet.cluster) found.labels["rack"] = scheduler::site_of(fleet.name, instance_spec.offer);
  for (const auto& [name, value] : fleet.labels) found.labels[name] = value;
  found.price = instance_spec.offer.price;
  found.lease = std::move(instance_spec);
  return found;
}

}  // namespace inspan::autoscaler
