#include "core/scheduler/placement/node_kind.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include "core/model/isolation.h"

namespace inspan::scheduler {
namespace {

Bytes rounded_down(Bytes memory) {
  return memory < kGigabyte * 4 ? memory : kGigabyte * (memory.value / kGigabyte.value);
}

std::uint8_t distance_of(const GpuLink& link) {
  constexpr std::array<std::uint8_t, 5> kByKind{0, 40, 55, 70, 100};
  if (link.kind == LinkKind::nvlink) return static_cast<std::uint8_t>(18 - std::clamp(link.nvlinks, 1, 18));
  return kByKind.at(static_cast<std::size_t>(link.kind));
}

std::vector<std::uint8_t> distances_in(const std::vector<Gpu>& gpus) {
  if (std::ranges::all_of(gpus, [](const Gpu& gpu) { return gpu.links.empty(); })) return {};
  const std::size_t count = gpus.size();
  std::vector<std::uint8_t> distances(count * count, distance_of({}));
  for (std::size_t from = 0; from < count; ++from) {
    for (const GpuLink& link : gpus[from].links) {
      const std::size_t to = std::ranges::find(gpus, link.peer, &Gpu::index) - gpus.begin();
      if (to < count) distances[from * count + to] = distances[to * count + from] = distance_of(link);
    }
    distances[from * count + from] = 0;
  }
  return distances;
}

std::vector<GpuMask> link_groups_in(const Hardware& hardware, GpuMask all) {
  const bool has_nvlink = std::ranges::any_of(hardware.gpus, [](const Gpu& gpu) {
    return std::ranges::count(gpu.links, LinkKind::nvlink, &GpuLink::kind) > 0;
  });
  const std::vector<int> component =
      connected_components(hardware, all, has_nvlink ? LinkKind::nvlink : LinkKind::pcie_switch);
  std::vector<GpuMask> groups(component.size());
  each_gpu(all, [&](int position) { groups[component[position]] |= bit(position); });
  std::erase(groups, 0);
  return groups;
}

bool alike(const Gpu& a, const Gpu& b) {
  return std::tie(a.vendor, a.name, a.memory, a.compute_capability) ==
         std::tie(b.vendor, b.name, b.memory, b.compute_capability);
}

int distance(const NodeKind& kind, int a, int b) {
  return kind.distances.empty() ? 0 : kind.distances[a * kind.hardware().gpus.size() + b];
}

// Returns the level of the smallest cell that has all the GPUs, which is their lowest common ancestor.
int apart_in_tree(const GpuTopology& topology, GpuMask gpus) {
  int level = topology.top() + 1;
  for (int at = 0; at < std::ssize(topology.blocks);) {
    const GpuBlock& block = topology.blocks[at];
    const bool has_all = (gpus & ~block.gpus) == 0;
    if (has_all) level = block.level;
    at = has_all ? at + 1 : block.end;
  }
  return level;
}

// Grows a set of GPUs from `seed` by adding the nearest again and again. Returns the set, and the sum of its distances.
std::pair<GpuMask, int> grown_from(const NodeKind& kind, int seed, GpuMask usable, int count) {
  GpuMask chosen = bit(seed);
  int sum = 0;
  while (--count > 0) {
    std::tuple<int, int, int> nearest{INT32_MAX, 0, 0};
    each_gpu(usable & ~chosen, [&](int next) {
      int to_chosen = 0;
      each_gpu(chosen, [&](int other) { to_chosen += distance(kind, next, other); });
      nearest = std::min(nearest, {to_chosen, apart_in_tree(kind.topology, chosen | bit(next)), next});
    });
    sum += std::get<0>(nearest);
    chosen |= bit(std::get<2>(nearest));
  }
  return {chosen, sum};
}

}  // namespace

std::string site_of(const std::string& fleet, const Offer& offer) {
  return fmt::format("{}/{}/{}/{}", fleet, offer.backend, offer.region, offer.zone);
}

std::string NodeKind::key_of(const Machine& machine) {
  const Hardware& has = machine.hardware;
  std::string key =
      fmt::format("{} {} {}m {}B blocks={} root={:d} engine={:d} partial={:d}", machine.fleet, name_of(has.arch),
                  has.cpus.value, rounded_down(has.memory).value, has.blocks.value_or(0), takes_ordinary_users(has),
                  has.container_engine.has_value(), machine.partial);
  if (has.pods != PodMode::none) key += fmt::format(" pods={}", name_of(has.pods));
  if (has.lease) {
    const Offer& offer = has.lease->offer;
    key += fmt::format(" {} {} spot={:d}", site_of(machine.fleet, offer), offer.machine.name, offer.spot);
  }
  for (auto gpu = has.gpus.begin(); gpu != has.gpus.end();) {
    const auto next = std::find_if(gpu, has.gpus.end(), [&](const Gpu& other) { return !alike(*gpu, other); });
    const ComputeCapability capability = gpu->compute_capability.value_or(ComputeCapability{});
    key += fmt::format(" {}x{}:{}:{}B:{}.{}", next - gpu, name_of(gpu->vendor), gpu->name, gpu->memory.value,
                       capability.major, capability.minor);
    gpu = next;
  }
  for (std::size_t position = 0; position < has.gpus.size(); ++position) {
    if (!has.gpus[position].whole_only.empty()) key += fmt::format(" whole={}", position);
  }
  const std::vector<std::uint8_t> distances = distances_in(has.gpus);
  for (std::size_t at = 0; at < distances.size(); ++at) {
    if (at % has.gpus.size() > at / has.gpus.size()) key += fmt::format(",{}", distances[at]);
  }
  return key;
}

NodeKind NodeKind::of(const Machine& machine) {
  NodeKind kind{.key = key_of(machine), .machine = machine, .distances = distances_in(machine.hardware.gpus)};
  Hardware& hardware = kind.machine.hardware;
  hardware.memory = rounded_down(hardware.memory);
  if (hardware.lease) kind.site = site_of(machine.fleet, hardware.lease->offer);
  std::map<std::tuple<Bytes, std::string, GpuVendor, std::optional<ComputeCapability>>, GpuMask> models;
  GpuMask all = 0;
  for (int position = 0; position < std::ssize(hardware.gpus); ++position) {
    const Gpu& gpu = hardware.gpus[position];
    models[{gpu.memory, gpu.name, gpu.vendor, gpu.compute_capability}] |= bit(position);
    all |= bit(position);
  }
  std::pair<Bytes, GpuMask> main{};
  for (const auto& [model, gpus] : models) {
    kind.models.push_back(gpus);
    main = std::max(main, {std::get<Bytes>(model) * std::popcount(gpus), gpus});
  }
  kind.link_groups = link_groups_in(hardware, all);
  kind.topology = GpuTopology::of(hardware, main.second);
  return kind;
}

int NodeKind::max_distance(GpuMask gpus) const {
  int worst = 0;
  if (distances.empty()) return worst;
  each_gpu(gpus, [&](int a) { each_gpu(gpus, [&](int b) { worst = std::max(worst, distance(*this, a, b)); }); });
  return worst;
}

GpuMask NodeKind::closest(GpuMask usable, int count, GpuMask whole) const {
  if (count == 0 || count == std::popcount(usable)) return count == 0 ? 0 : usable;
  std::tuple<int, int, int, GpuMask> best{INT32_MAX, 0, 0, 0};
  each_gpu(usable, [&](int seed) {
    const auto [chosen, sum] = grown_from(*this, seed, usable, count);
    int broken = 0;
    for (const GpuBlock& block : topology.blocks) {
      const int size = topology.sizes[block.level];
      if ((block.gpus & ~whole) == 0 && (block.gpus & chosen) != 0) broken += size * size;
    }
    best = std::min(best, {max_distance(chosen), sum, broken, chosen});
  });
  return std::get<GpuMask>(best);
}

Use NodeKind::cell_at(int block) const {
  const GpuMask gpus = topology.blocks[block].gpus;
  const std::int64_t all = std::ssize(hardware().gpus);
  Use use{hardware().cpus * std::popcount(gpus) / all, hardware().memory * std::popcount(gpus) / all};
  each_gpu(gpus, [&](int at) { use.devices.push_back({at, hardware().gpus[at].memory, kWholeGpu, kWholeGpu}); });
  return use;
}

Machine NodeKind::cell_of(int level) const {
  const int size = topology.sizes[level];
  const Use use =
      cell_at(static_cast<int>(std::ranges::find(topology.blocks, level, &GpuBlock::level) - topology.blocks.begin()));
  const Hardware& node = hardware();
  Machine cell{{.arch = node.arch,
                .cpus = use.cpus,
                .memory = use.memory,
                .container_engine = node.container_engine,
                .as_root = takes_ordinary_users(node),
                .pods = node.pods},
               machine.fleet,
               level < topology.top()};
  if (node.blocks) cell.hardware.blocks = *node.blocks * size / std::ssize(node.gpus);
  // A cell may be bound to any of the node's GPUs, so it gives shares only if they all do.
  const int least_able =
      *std::ranges::min_element(topology.order, {}, [&](int at) { return node.gpus[at].can_be_shared(); });
  for (int index = 0; index < size; ++index) {
    Gpu& gpu = cell.hardware.gpus.emplace_back(node.gpus[least_able]);
    gpu.index = index;
    gpu.links.clear();
    for (int peer = 0; peer < size && !distances.empty(); ++peer) {
      if (peer != index) gpu.links.push_back({peer, topology.link(index, peer)});
    }
  }
  return cell;
}

CellCounts NodeKind::cells_in(const Room& room) const {
  const std::int64_t all = std::ssize(hardware().gpus);
  // This gives the most GPUs whose proportion of the node, rounded down, is still left.
  const auto supports = [all](std::int64_t left, std::int64_t total) {
    return left < 0 ? 0 : static_cast<int>(std::min(all, ((left + 1) * all - 1) / total));
  };
  return topology.count_free(
      room.whole_gpus(hardware()),
      std::min(supports(room.cpus.value, hardware().cpus.value), supports(room.memory.value, hardware().memory.value)));
}

}  // namespace inspan::scheduler
