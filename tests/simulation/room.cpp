#include "simulation/room.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "simulation/sky.h"

namespace inspan::simulation {
namespace {

// Largest first.
std::vector<Bytes> free_gpus(const Hardware& hardware, const Taken& taken, const GpuRequest& request) {
  std::vector<Bytes> sizes;
  for (const Gpu& gpu : hardware.gpus) {
    const bool named = request.names.empty() || request.names.front() == gpu.name;
    const bool is_able = !request.share || gpu.whole_only.empty();
    if (named && is_able && !taken.gpus.contains(gpu.uuid)) sizes.push_back(gpu.memory);
  }
  std::ranges::sort(sizes, std::greater());
  return sizes;
}

struct Need {
  Millicores cpus;
  Bytes memory;
  int gpus = 0;
};

Need in_whole_blocks(const Hardware& has, const Need& need) {
  for (int count = 1; count < *has.blocks; ++count) {
    const Need part{has.cpus / *has.blocks * count, has.memory / *has.blocks * count,
                    need.gpus == 0 ? 0 : static_cast<int>(has.gpus.size()) / *has.blocks * count};
    if (need.cpus <= part.cpus && need.memory <= part.memory && need.gpus <= part.gpus) return part;
  }
  return {has.cpus, has.memory, need.gpus == 0 ? 0 : static_cast<int>(has.gpus.size())};
}

// The fewest GPUs that the job could be granted there, or nothing if it has no room.
std::optional<int> fewest_gpus(const Hardware& has, const Taken& taken, const Resources& resources) {
  std::vector<Bytes> gpus = resources.gpu ? free_gpus(has, taken, *resources.gpu) : std::vector<Bytes>();
  const auto is_free = [&](const Need& need) {
    return need.cpus <= std::max(has.cpus - taken.cpus, {}) && need.memory <= has.memory - taken.memory &&
           need.gpus <= std::ssize(gpus);
  };
  const Need asked{resources.cpu ? *resources.cpu->count.min : Millicores{},
                   resources.memory ? *resources.memory->min : Bytes{}, resources.gpu ? *resources.gpu->count.min : 0};
  Need least = asked;
  if (!resources.cpu && !resources.gpu) least.cpus = kCore;
  if (!resources.memory) least.memory = kMegabyte * (resources.gpu ? 64 : 512);
  if (!is_free(least)) return std::nullopt;

  if (resources.gpu && resources.gpu->total_memory) {
    // How many blocks that takes depends on which cards the scheduler prefers.
    if (has.blocks) return std::nullopt;
    gpus.resize(*resources.gpu->count.max);
    if (std::accumulate(gpus.begin(), gpus.end(), Bytes{}) < *resources.gpu->total_memory->min) return std::nullopt;
  }
  if (!has.blocks) return least.gpus;
  const Need rounded = in_whole_blocks(has, asked);
  return is_free(rounded) ? std::optional(rounded.gpus) : std::nullopt;
}

// Tries every way to give each job a node of its own, with the same number of GPUs throughout a group.
struct Search {
  const Store& store;
  const std::map<std::string, Taken>& nodes;
  const Submission& run;
  const RunSpec& spec = run.spec;
  std::vector<Group> groups = spec.all_groups();
  std::set<std::string_view> used;

  bool from(std::size_t index, int jobs_placed, std::optional<int> gpus_each) {
    if (index == groups.size()) return true;
    const Group& group = groups[index];
    if (jobs_placed == group.nodes) return from(index + 1, 0, std::nullopt);
    const std::set<int> ports = ports_asked(spec, group);
    for (const auto& [name, taken] : nodes) {
      const Node& node = store.nodes.at(name);
      if (used.contains(name) || !suits(node, run)) continue;
      if (std::ranges::find_first_of(ports, taken.ports) != ports.end()) continue;
      const std::optional<int> gpus = fewest_gpus(node.hardware, taken, group.resources);
      if (!gpus || (gpus_each && gpus != gpus_each)) continue;
      used.insert(name);
      if (from(index, jobs_placed + 1, gpus)) return true;
      used.erase(name);
    }
    return false;
  }
};

}  // namespace

void Taken::add(const Grant& grant) {
  cpus += grant.cpus;
  memory += grant.memory;
  for (const DeviceGrant& device : grant.devices) {
    gpus[device.uuid].first += device.memory;
    gpus[device.uuid].second += device.compute;
  }
  ports.insert(grant.ports.begin(), grant.ports.end());
}

void Taken::withhold(const Node& node) {
  cpus += node.other_pods.value_or(OtherPods()).cpus;
  memory += node.other_pods.value_or(OtherPods()).memory;
  for (const Gpu& gpu : node.hardware.gpus) {
    const GpuCondition* condition = node.condition_of(gpu.uuid);
    if (node.why_set_aside(gpu.uuid) ||
        (condition != nullptr && (condition->outage || !are_negligible(condition->outsiders))))
      gpus[gpu.uuid];
  }
}

bool Taken::within(const Hardware& hardware) const {
  return cpus <= hardware.cpus && memory <= hardware.memory && std::ranges::all_of(gpus, [&](const auto& entry) {
           return std::ranges::count(hardware.gpus, entry.first, &Gpu::uuid) == 1;
         });
}

bool Taken::overbooks(const Hardware& hardware) const {
  return std::ranges::any_of(hardware.gpus, [&](const Gpu& gpu) {
    const auto sum = gpus.find(gpu.uuid);
    return sum != gpus.end() && (sum->second.first > gpu.memory || sum->second.second > kWholeGpu);
  });
}

std::map<std::string, Taken> live_grants(const Store& store) {
  std::map<std::string, Taken> taken;
  for (const auto& [name, node] : store.nodes) taken[name];
  for (const RunId id : store.live) {
    for (const Attempt& attempt : store.runs.at(id).jobs) {
      if (attempt.live()) taken.at(attempt.node).add(attempt.grant);
    }
  }
  return taken;
}

std::set<int> ports_asked(const RunSpec& spec, const Group& group) {
  std::set<int> ports;
  if (spec.container && !spec.is_gang()) return ports;
  for (const Port& port : group.ports) ports.insert(port.job);
  return ports;
}

bool suits(const Node& node, const Submission& run) {
  const RunSpec& spec = run.spec;
  const Hardware& has = node.hardware;
  const std::optional<Pod>& pod = run.origin.pod;
  const auto is_there = [&](const Volume& volume) {
    return has.lease && std::ranges::count(has.lease->volumes, run.project + "/" + *volume.name) > 0;
  };
  return (spec.fleets.empty() || std::ranges::count(spec.fleets, node.fleet) > 0) &&
         (!spec.container || has.container_engine) && std::ranges::all_of(spec.volumes, is_there) &&
         (pod ? has.pods != PodMode::none && std::ranges::count(pod->wishes.barred, node.name) == 0
              : has.pods != PodMode::only);
}

bool has_room(const Store& store, const std::map<std::string, Taken>& nodes, const Submission& run) {
  if (run.spec.within && run.spec.is_gang()) return false;
  return run.spec.nodes <= std::ssize(nodes) && Search{store, nodes, run}.from(0, 0, std::nullopt);
}

bool feasible(const Store& store, const Submission& run) {
  std::map<std::string, Taken> empty;
  for (const auto& [name, node] : store.nodes) empty[name].withhold(node);
  return has_room(store, empty, run);
}

bool rentable(const Store& store, const Submission& run, const std::string& fleet) {
  InstanceSpec lease;
  for (const auto& [key, volume] : store.volumes) {
    if (volume.status == VolumeStatus::ready) lease.volumes.push_back(key);
  }
  return std::ranges::any_of(testing::usual_offers(), [&](const testing::Priced& offer) {
    // No GPUs are rented for a job that asks for none.
    const auto needs_none = [](const Group& group) { return !group.resources.gpu; };
    if (offer.gpus > 0 && std::ranges::any_of(run.spec.all_groups(), needs_none)) return false;
    const Hardware bare{.cpus = kCore * offer.cores,
                        .memory = kGigabyte * offer.gigabytes,
                        .container_engine = "Docker",
                        .lease = lease};
    Store rented;
    for (const char* name : {"a", "b", "c"})
      rented.nodes[name] = {name, fleet, "", testing::with_gpus(bare, offer.gpus, "A100", kGigabyte * 40)};
    return feasible(rented, run);
  });
}

}  // namespace inspan::simulation
