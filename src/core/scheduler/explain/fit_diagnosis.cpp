#include "core/scheduler/explain/fit_diagnosis.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text/text.h"
#include "core/scheduler/explain/node_faults.h"

namespace inspan::scheduler {
namespace {

std::string unusual_gpus(const NodeIndex& node_index, const GpuRequest& request) {
  for (const NodeClass& node_class : node_index.node_classes()) {
    for (const Gpu& gpu : node_class.kind->hardware().gpus) {
      if (request.memory && !request.memory->contains(nominal_memory(gpu))) continue;
      if (request.share && !gpu.whole_only.empty())
        return fmt::format("; a {} is only granted whole, since {}", printable(gpu.name), printable(gpu.whole_only));
      if (request.share && !gpu.can_be_shared()) return "; MIG instances and AMD's GPUs are only granted whole";
      if (request.count.min > 1 && gpu.mig) return "; MIG instances are only granted singly";
    }
  }
  return "";
}

// Counts the nodes on which one job of a run fits, and keeps the nearest miss.
struct FitDiagnosis {
  const Demand& demand;
  const DemandPart& part;
  int fitting = 0;
  std::map<std::string, int> racks;  // The number of fitting nodes in each rack.
  std::set<std::string_view> sites;
  std::optional<Shortage> nearest;  // The shortage of the node that comes closest without fitting.
  const Node* nearest_node = nullptr;
  int free_gpus = 0;
  int nodes_with_some = 0;

  tl::expected<Use, Shortage> fit_on(const Node& node) const {
    const auto suited = suited_gpus(demand, part, *node.kind);
    return suited ? fit({demand, part}, node, node.free, *suited) : tl::unexpected(suited.error());
  }

  void add(const Node& node) {
    auto use = fit_on(node);
    if (const auto port = busy_port(part, node); use && port) use = tl::unexpected(Shortage{UnfitReason::port, *port});
    if (use) {
      ++fitting;
      ++racks[node.rack];
      sites.insert(node.kind->site);
      return;
    }
    const Shortage& shortage = use.error();
    if (shortage.reason == UnfitReason::gpus && shortage.free > 0) {
      free_gpus += static_cast<int>(shortage.free);
      ++nodes_with_some;
    }
    if (!nearest || std::pair(shortage.reason, shortage.free) > std::pair(nearest->reason, nearest->free)) {
      nearest = shortage;
      nearest_node = &node;
    }
  }

  int in_one_rack() const {
    int most = 0;
    for (const auto& [rack, count] : racks) most = std::max(most, rack.empty() ? 0 : count);
    return most;
  }

  // Puts the nearest miss into words. `suffix` tells what is free from what there is.
  std::string describe(const NodeIndex& node_index, std::string_view suffix,
                       std::string_view whole = "the cluster") const {
    const Resources& resources = part.resources;
    const Shortage& shortage = *nearest;
    const auto needs = [&](const std::string& needed, const std::string& free) {
      return fmt::format("needs {}{}; {} has {}{}", needed,
                         part.nodes > 1 ? fmt::format(" on each of {} nodes", part.nodes) : "", nearest_node->name,
                         free, suffix);
    };
    const auto percent = [](std::int64_t thousandths) { return to_text(MilliGpus{thousandths * 100}) + "%"; };
    switch (shortage.reason) {
      case UnfitReason::fleet:
        return fmt::format("no node is in fleet {}", listed(demand.fleets, "or"));
      case UnfitReason::sourcing:
        return "no node is of the backends, regions, zones, instance types and spot policy that it asks for";
      case UnfitReason::pods:
        return demand.pod ? "no node's agent has --kubernetes" : "the nodes take only Kubernetes' pods";
      case UnfitReason::failed_there:
        return fmt::format("it cannot start on {}, and no other node suits it", nearest_node->name);
      case UnfitReason::engine_down:
        return why_no_containers(*nearest_node);
      case UnfitReason::barred:
        return "kube-scheduler has ruled out the nodes that have such GPUs";
      case UnfitReason::pod_constraints:
        return fmt::format("{} out the GPUs of {}",
                           demand.pod->largest_gpu ? "its quota or its annotations rule"
                                                   : "its annotations on gputype and gpuuuid rule",
                           nearest_node->name);
      case UnfitReason::instance:
        if (nearest_node->kind->is_pod()) return fmt::format("{} is a pod for another job", nearest_node->name);
        if (!demand.volumes.empty()) return "no node has its volumes";
        return fmt::format("{} costs too much for it, or has too small a disk", nearest_node->name);
      case UnfitReason::root:
        if (nearest_node->hardware->as_root) {
          return fmt::format(
              "{0} cannot keep jobs off each other's GPUs, so it takes only administrators' jobs until one of them "
              "runs `inspan node allow-unisolated {0}`",
              nearest_node->name);
        }
        return "only an agent that runs as root takes the jobs of users who are not administrators, and none does";
      case UnfitReason::engine:
        return "it runs in a container, and no node that it may use has Docker or Podman";
      case UnfitReason::port:
        return fmt::format("needs port {}, which another job has on {}", shortage.needed, nearest_node->name);
      case UnfitReason::architecture:
        return fmt::format("needs an {} CPU; no node has one", name_of(*resources.cpu->arch));
      case UnfitReason::gpu_kind:
        return fmt::format("needs gpu={}; {} has {}{}", to_text(*resources.gpu), whole, gpus_in(node_index),
                           unusual_gpus(node_index, *resources.gpu));
      case UnfitReason::whole_node:
        return "a run on several nodes needs cells that are whole nodes";
      case UnfitReason::gpus:
        return needs(counted(shortage.needed, "GPU"), std::to_string(shortage.free));
      case UnfitReason::share_memory:
        return needs(to_text(Bytes{shortage.needed}) + " on one GPU", "at most " + to_text(Bytes{shortage.free}));
      case UnfitReason::share_compute:
        return needs(percent(shortage.needed) + " of one GPU's time", "at most " + percent(shortage.free));
      case UnfitReason::link:
        return needs(fmt::format("{} linked GPUs", shortage.needed), fmt::format("at most {} linked", shortage.free));
      case UnfitReason::gpu_total_memory:
        return needs(to_text(*resources.gpu->total_memory) + " of GPU memory in all", to_text(Bytes{shortage.free}));
      case UnfitReason::cpus:
        return needs(to_text(Millicores{shortage.needed}) + (shortage.needed == kCore.value ? " core" : " cores"),
                     to_text(Millicores{shortage.free}));
      case UnfitReason::memory:
        return needs(to_text(Bytes{shortage.needed}) + " of memory", to_text(Bytes{shortage.free}));
    }
    return {};
  }

  std::string in_group(const std::string& reason) const {
    return demand.parts.size() == 1 ? reason : fmt::format("group {}: {}", &part - demand.parts.data(), reason);
  }
};

}  // namespace

std::string gpus_in(const NodeIndex& node_index) {
  std::map<std::string, std::size_t> counts;
  for (const NodeClass& node_class : node_index.node_classes()) {
    for (const Gpu& gpu : node_class.kind->hardware().gpus)
      counts[gpu.name + ":" + to_text(nominal_memory(gpu))] += node_class.nodes.size();
  }
  std::vector<std::string> kinds;
  for (const auto& [kind, count] : counts) {
    if (count > 0) kinds.push_back(fmt::format("{}:{}", kind, count));
  }
  return kinds.empty() ? "no GPUs" : listed(kinds);
}

std::string why_unfit(const NodeIndex& empty_index, const Demand& demand, std::string_view whole) {
  if (empty_index.by_name().empty()) return "the cluster has no nodes";
  for (const DemandPart& part : demand.parts) {
    FitDiagnosis diagnosis{demand, part};
    for (const auto& [name, id] : empty_index.by_name()) diagnosis.add(empty_index.node(id));
    if (diagnosis.fitting == 0) return diagnosis.in_group(diagnosis.describe(empty_index, "", whole));
    if (diagnosis.fitting < part.nodes) {
      return diagnosis.in_group(
          fmt::format("needs {} nodes; {} has {} that can hold one of its jobs", part.nodes, whole, diagnosis.fitting));
    }
    if (diagnosis.sites.size() > 1 && demand.parts.size() == 1 && part.nodes > 1)
      return fmt::format("needs {} nodes in one zone; those that would do are in {}", part.nodes,
                         diagnosis.sites.size());
    if (demand.within == Locality::rack && diagnosis.in_one_rack() < part.nodes) {
      return diagnosis.in_group(fmt::format("needs {} nodes in one rack; {}", part.nodes,
                                            diagnosis.in_one_rack() == 0
                                                ? "none that would do is known to be in one, by its `rack` label"
                                                : fmt::format("the most that one has is {}", diagnosis.in_one_rack())));
    }
  }
  if (demand.parts.size() == 1) return fmt::format("needs {} nodes with the same number of GPUs", demand.nodes());
  return fmt::format("needs {} different nodes for its groups, and too few of {}'s {} suit them", demand.nodes(), whole,
                     empty_index.by_name().size());
}

Blocker why_no_room(const Pool& pool, const Demand& demand) {
  for (const DemandPart& part : demand.parts) {
    FitDiagnosis diagnosis{demand, part};
    std::vector<std::string> not_ready;
    for (const auto& [name, id] : pool.node_index.by_name()) {
      if (!diagnosis.fit_on(pool.empty_index.node(id))) continue;
      if (pool.node_index.node(id).ready()) {
        diagnosis.add(pool.node_index.node(id));
      } else {
        not_ready.push_back(name);
      }
    }
    const std::string aside = not_ready.empty() ? ""
                                                : fmt::format("; {} that would do {} no work now",
                                                              counted(std::ssize(not_ready), "other node"),
                                                              not_ready.size() == 1 ? "takes" : "take");
    if (demand.within == Locality::rack && diagnosis.fitting > 0 && diagnosis.in_one_rack() < part.nodes) {
      return {Obstacle::capacity,
              diagnosis.in_group(fmt::format("needs {} nodes in one rack; at most {} free in one", part.nodes,
                                             diagnosis.in_one_rack())),
              fmt::format(", and {} in all{}", diagnosis.fitting, aside)};
    }
    if (diagnosis.fitting >= part.nodes && diagnosis.sites.size() > 1 && demand.parts.size() == 1 && part.nodes > 1)
      return {Obstacle::capacity, fmt::format("needs {} nodes at once in one zone", part.nodes)};
    if (diagnosis.fitting >= part.nodes) continue;
    if (diagnosis.fitting > 0) {
      return {Obstacle::capacity,
              diagnosis.in_group(fmt::format("needs {} nodes at once; {} free", part.nodes, diagnosis.fitting)), aside};
    }
    if (!diagnosis.nearest) {
      not_ready.resize(std::min<std::size_t>(not_ready.size(), 3));
      return {Obstacle::nodes, fmt::format("waiting for {} to take work", listed(not_ready, "or"))};
    }
    const bool scattered = diagnosis.nearest->reason == UnfitReason::gpus && diagnosis.nodes_with_some > 1;
    return {Obstacle::capacity, diagnosis.in_group(diagnosis.describe(pool.node_index, " free")),
            (scattered ? fmt::format(", the most on one node; {} are free on {} nodes", diagnosis.free_gpus,
                                     diagnosis.nodes_with_some)
                       : "") +
                aside};
  }
  if (demand.parts.size() == 1)
    return {Obstacle::capacity, fmt::format("needs {} nodes with the same number of GPUs", demand.nodes())};
  return {Obstacle::capacity, fmt::format("needs {} different nodes at once for its groups", demand.nodes())};
}

std::optional<Shortage> nearest_shortage(const NodeIndex& node_index, const Demand& demand) {
  FitDiagnosis diagnosis{demand, demand.parts.front()};
  for (const auto& [name, id] : node_index.by_name()) {
    if (node_index.node(id).ready()) diagnosis.add(node_index.node(id));
  }
  return diagnosis.nearest;
}

}  // namespace inspan::scheduler
