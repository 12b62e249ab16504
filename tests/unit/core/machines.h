// Hardware and requests in few words, for the core's tests and its simulation.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "core/model/hardware.h"
#include "core/model/project_policy.h"
#include "core/model/spec.h"

namespace inspan::testing {

constexpr Bytes gigabytes(int count) {
  return kGigabyte * count;
}

inline Hardware with_gpus(Hardware hardware, int count, const std::string& name, Bytes memory) {
  for (int i = 0; i < count; ++i) {
    const int index = static_cast<int>(hardware.gpus.size());
    hardware.gpus.push_back(
        {.uuid = "GPU-" + name + "-" + std::to_string(index), .index = index, .name = name, .memory = memory});
  }
  return hardware;
}

inline Hardware machine(int cores, Bytes memory, int a100s = 0) {
  return with_gpus({.cpus = kCore * cores, .memory = memory}, a100s, "A100", gigabytes(80));
}

// NVLink joins each `linked` neighbours, and each `near` share a NUMA node.
inline Hardware with_links(Hardware hardware, int linked, int near = 64) {
  for (Gpu& gpu : hardware.gpus) {
    for (int peer = 0; peer < std::ssize(hardware.gpus); ++peer) {
      const LinkKind apart = peer / near == gpu.index / near ? LinkKind::numa_node : LinkKind::system;
      if (peer != gpu.index)
        gpu.links.push_back({peer, peer / linked == gpu.index / linked ? LinkKind::nvlink : apart});
    }
  }
  return hardware;
}

inline Hardware in_rack(const std::string& rack, Hardware hardware) {
  hardware.labels["rack"] = rack;
  return hardware;
}

inline Guarantee cells(int count, int gpus, const std::string& name = "A100") {
  return {{.names = {name}, .count = {gpus, gpus}}, count};
}

inline Guarantee rack_cell(int nodes, int gpus, const std::string& name = "A100") {
  return {cells(1, gpus, name).gpu, 1, nodes, Locality::rack};
}

inline RunSpec share(int thousandths) {
  return {.resources = {.gpu = GpuRequest{.count = {1, 1}, .share = Share{.compute = MilliGpus{thousandths}}}}};
}

inline RunSpec preemptible(RunSpec spec) {
  spec.preemptible = true;
  return spec;
}

inline RunSpec at_priority(int priority, RunSpec spec) {
  spec.priority = priority;
  return spec;
}

inline RunSpec lasting(Duration limit, RunSpec spec) {
  spec.max_duration = limit;
  return spec;
}

inline RunSpec within(Locality level, RunSpec spec) {
  spec.within = level;
  return spec;
}

inline RunSpec gpus(int least, std::optional<int> most) {
  return {.resources = {.gpu = GpuRequest{.count = {least, most}}}};
}

inline RunSpec gpus(int count) {
  return gpus(count, count);
}

inline RunSpec cores(int count) {
  return {.resources = {.cpu = CpuRequest{.count = {kCore * count, kCore * count}}}};
}

inline RunSpec on_nodes(int nodes, RunSpec spec) {
  spec.nodes = nodes;
  return spec;
}

}  // namespace inspan::testing
