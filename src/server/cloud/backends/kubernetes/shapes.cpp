#include "server/cloud/backends/kubernetes/shapes.h"

#include <algorithm>
#include <array>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>

#include "base/text/number.h"
#include "config/catalog/builder.h"
#include "core/model/hardware.h"
#include "gpu/names/names.h"

namespace inspan::backends {
namespace {

// A shape has at most this fraction of a node's allocatable cores and memory. The rest is left to DaemonSet pods.
constexpr double kUsableFraction = 0.8;

// Returns sizes that start at `smallest` and double, and then `largest`. Each is rounded down to whole units.
template <class Amount>
std::set<Amount> doubling_sizes(Amount smallest, Amount largest, Amount unit) {
  std::set<Amount> all;
  for (Amount each = std::max(smallest, unit); each / 2 < largest; each = each * 2)
    all.insert(unit * (std::min(each, largest).value / unit.value));
  all.erase(Amount{});
  return all;
}

constexpr const char* kProductLabel = "nvidia.com/gpu.product";

struct GpuLabels {
  const char* name;
  const char* megabytes;
};

// These are the labels of NVIDIA's GPU feature discovery, GKE, Karpenter and EKS Auto Mode.
constexpr std::array<GpuLabels, 4> kGpuLabels{
    {{kProductLabel, "nvidia.com/gpu.memory"},
     {"cloud.google.com/gke-accelerator", ""},
     {"karpenter.k8s.aws/instance-gpu-name", "karpenter.k8s.aws/instance-gpu-memory"},
     {"eks.amazonaws.com/instance-gpu-name", "eks.amazonaws.com/instance-gpu-memory"}}};

struct NodeGpu {
  std::string shape_prefix;
  std::string name = "GPU";
  std::optional<Bytes> memory;
};

// Turns a cloud's label into the driver's spelling. The clouds write nvidia-tesla-t4 or nvidia-h100-mega-80gb, where
// the driver has Tesla T4 or NVIDIA H100 80GB.
std::string product_in_cloud_label(const std::string& value) {
  std::string product = boost::to_upper_copy(value);
  for (const char* word : {"TESLA-", "-MEGA", "-VWS"}) boost::replace_all(product, word, "");
  return product;
}

NodeGpu gpu_of(const boost::json::object& labels) {
  for (const GpuLabels& source : kGpuLabels) {
    const std::string value = kube::text_in(labels, source.name);
    if (value.empty()) continue;
    const bool is_product = source.name == std::string_view(kProductLabel);
    const std::string product = boost::replace_all_copy(is_product ? value : product_in_cloud_label(value), "-", " ");
    NodeGpu gpu{is_product ? value + ":" : fmt::format("{}={}:", source.name, value), gpus::compact_name(product)};
    const std::string last_word = product.substr(product.rfind(' ') + 1);
    if (const double megabytes = kube::amount_in(labels, source.megabytes).value_or(0); megabytes >= 1) {
      gpu.memory = nominal_size(kMegabyte * static_cast<std::int64_t>(std::min(megabytes, 1e7)));
    } else if (last_word.ends_with("GB")) {
      if (const auto size = parse_digits(last_word.substr(0, last_word.size() - 2))) gpu.memory = kGigabyte * *size;
    }
    return gpu;
  }
  return {};
}

// Returns how many GPUs a node has. A device plugin that shares GPUs advertises several times as many as there are, so
// the node's labels are believed first.
int physical_gpus(const kube::Json& node) {
  // Without labels, a count above that of the largest machines comes from sharing, and the usual count is assumed.
  constexpr double kLargestCount = 16;
  constexpr double kUsualCount = 8;
  const auto label = [&](const char* key) {
    return kube::amount_in(kube::object_at(node, "/metadata/labels"), key).value_or(0);
  };
  const double advertised = kube::amount_in(kube::object_at(node, "/status/allocatable"), kGpuResource).value_or(0);
  double count = advertised / std::max(label("cloud.google.com/gke-max-shared-clients-per-gpu"), 1.0);
  if (count > kLargestCount) count = kUsualCount;
  if (const double counted = label("nvidia.com/gpu.count"); counted > 0) count = std::min(counted, advertised);
  return static_cast<int>(std::clamp<double>(count, 0, kMaxGpusPerNode));
}

}  // namespace

std::optional<std::pair<std::string, std::string>> node_label_of(const MachineType& shape) {
  const std::size_t colon = shape.name.find(':');
  if (colon == std::string::npos) return std::nullopt;
  const std::string label = shape.name.substr(0, colon);
  const std::size_t equals = label.find('=');
  if (equals == std::string::npos) return std::pair(kProductLabel, label);
  return std::pair(label.substr(0, equals), label.substr(equals + 1));
}

bool can_scale_from_zero(const MachineType& shape) {
  const auto label = node_label_of(shape);
  return label && label->first != kProductLabel;
}

void add_shapes(const kube::Json& node, std::set<MachineType>& shapes) {
  const auto number = [&](const char* object, const char* key) {
    return std::min(kube::amount_in(kube::object_at(node, object), key).value_or(0), 1e15);
  };
  const auto label = [&](const char* key) { return kube::text_in(kube::object_at(node, "/metadata/labels"), key); };
  const Millicores cpus{static_cast<std::int64_t>(number("/status/allocatable", "cpu") * kUsableFraction * 1000)};
  const Bytes memory{static_cast<std::int64_t>(number("/status/allocatable", "memory") * kUsableFraction)};
  const int gpus = physical_gpus(node);
  const NodeGpu gpu = gpu_of(kube::object_at(node, "/metadata/labels"));

  for (int count = 0; count <= gpus; ++count) {
    MachineType shape{.arch = label("kubernetes.io/arch") == "arm64" ? CpuArch::arm : CpuArch::x86, .gpus = count};
    if (count > 0) std::tie(shape.gpu, shape.gpu_memory) = std::tie(gpu.name, gpu.memory);
    // A shape with GPUs has at least their proportion of the node's cores and memory.
    for (const Millicores own_cpus : doubling_sizes(cpus * count / std::max(gpus, 1), cpus, kCore / 4)) {
      for (const Bytes own_memory : doubling_sizes(memory * count / std::max(gpus, 1), memory, kMegabyte * 256)) {
        std::tie(shape.cpus, shape.memory) = std::pair(own_cpus, own_memory);
        shape.name = fmt::format("{}{}cpu-{}", count > 0 ? fmt::format("{}{}gpu-", gpu.shape_prefix, count) : "",
                                 to_text(own_cpus), to_text(own_memory));
        shapes.insert(shape);
      }
    }
  }
}

Catalog catalog_of(const std::set<MachineType>& shapes, const std::string& region) {
  catalog::Builder builder;
  const catalog::Builder::RegionZone region_zone =
      builder.region_zone(region, "").value_or(catalog::Builder::RegionZone());
  for (const MachineType& shape : shapes) builder.add(builder.type(shape), region_zone, false, {});
  return builder.finish();
}

}  // namespace inspan::backends
