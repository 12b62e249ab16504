#include "backends/kubernetes/shapes.h"

#include <algorithm>

#include "agent/gpus/names.h"
#include "catalog/builder.h"
#include "model/hardware.h"

namespace inspan::backends {
namespace {

// The rest is left to the pods that every node has.
constexpr double kUsable = 0.8;

// From `least`, doubling, and then the most, in whole units.
template <class Amount>
std::set<Amount> steps(Amount least, Amount most, Amount unit) {
  std::set<Amount> all;
  for (Amount each = std::max(least, unit); each / 2 < most; each = each * 2)
    all.insert(unit * (std::min(each, most).value / unit.value));
  all.erase(Amount{});
  return all;
}

}  // namespace

void add_shapes(const kube::Json& node, std::set<MachineType>& shapes) {
  const auto number = [&](const char* object, const char* key) {
    return std::min(kube::amount_in(kube::object_at(node, object), key).value_or(0), 1e15);
  };
  const auto label = [&](const char* key) { return kube::text_in(kube::object_at(node, "/metadata/labels"), key); };
  const Millicores cpus{static_cast<std::int64_t>(number("/status/allocatable", "cpu") * kUsable * 1000)};
  const Bytes memory{static_cast<std::int64_t>(number("/status/allocatable", "memory") * kUsable)};
  // A device plugin that shares GPUs offers many times as many as there are.
  const double counted = number("/metadata/labels", "nvidia.com/gpu.count");
  const int gpus =
      static_cast<int>(std::min<double>({number("/status/allocatable", kGpuResource), counted > 0 ? counted : 8}));
  std::string product = label(kProductLabel);
  const std::string prefix = product.empty() ? "" : product + ":";
  std::ranges::replace(product, '-', ' ');
  const Bytes gpu_memory =
      kMegabyte * static_cast<std::int64_t>(std::min(number("/metadata/labels", "nvidia.com/gpu.memory"), 1e7));

  for (int count = 0; count <= std::min<int>(gpus, kMostGpusOnNode); ++count) {
    MachineType shape{.arch = label("kubernetes.io/arch") == "arm64" ? CpuArch::arm : CpuArch::x86, .gpus = count};
    if (count > 0) shape.gpu = product.empty() ? "GPU" : gpus::compact_name(product);
    if (count > 0 && gpu_memory.value > 0) shape.gpu_memory = nominal_size(gpu_memory);
    // With GPUs, it has at least their proportion of the node.
    for (const Millicores own_cpus : steps(cpus * count / std::max(gpus, 1), cpus, kCore / 4)) {
      for (const Bytes own_memory : steps(memory * count / std::max(gpus, 1), memory, kMegabyte * 256)) {
        std::tie(shape.cpus, shape.memory) = std::pair(own_cpus, own_memory);
        shape.name = fmt::format("{}{}cpu-{}", count > 0 ? fmt::format("{}{}gpu-", prefix, count) : "",
                                 to_text(own_cpus), to_text(own_memory));
        shapes.insert(shape);
      }
    }
  }
}

Catalog catalog_of(const std::set<MachineType>& shapes, const std::string& region) {
  catalog::Builder builder;
  const catalog::Builder::Place place = builder.place(region, "").value_or(catalog::Builder::Place());
  for (const MachineType& shape : shapes) builder.add(builder.type(shape), place, false, {});
  return builder.finish();
}

}  // namespace inspan::backends
