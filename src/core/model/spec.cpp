#include "core/model/spec.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/text/text.h"

namespace inspan {

bool RunSpec::in_container() const {
  const auto asks = [](const ReplicaGroup& group) {
    return group.image || group.python || group.nvcc == true || group.docker == true;
  };
  return image || container || python || nvcc || docker || (service && std::ranges::any_of(service->groups, asks));
}

const char* RunSpec::type() const {
  if (service) return "service";
  return dev ? "dev-environment" : "task";
}

bool RunSpec::keeps_folder() const {
  const auto has_it = [&](const Volume& volume) {
    return (*working_dir + "/").starts_with(volume.path.ends_with('/') ? volume.path : volume.path + "/");
  };
  return dev && (!working_dir || (in_container() && std::ranges::none_of(volumes, has_it)));
}

RunSpec RunSpec::replica(const ReplicaGroup& group) const {
  RunSpec own = *this;
  own.container = in_container();
  own.resources = group.resources.value_or(resources);
  if (!group.commands.empty()) own.commands = group.commands;
  if (group.image) own.image = group.image;
  if (group.python) own.python = group.python;
  if (group.spot) own.sourcing.spot = group.spot;
  own.nvcc = group.nvcc.value_or(nvcc);
  own.docker = group.docker.value_or(docker);
  own.privileged = group.privileged.value_or(privileged) || own.docker;
  if (service->port) own.ports = {{.job = *service->port}};
  own.after.clear();
  // The service's other fields concern only the proxy, so they can change without new replicas.
  own.service =
      Service{.port = service->port, .probes = service->all_probes(), .start_timeout = service->start_timeout};
  return own;
}

std::vector<RunSpec> RunSpec::job_specs() const {
  if (!service) return {*this};
  std::vector<RunSpec> kinds;
  for (const ReplicaGroup& group : service->all_groups()) kinds.push_back(replica(group));
  return kinds;
}

std::vector<Group> RunSpec::all_groups() const {
  return groups.empty() ? std::vector{Group{"0", nodes, resources, commands, ports}} : groups;
}

Group RunSpec::group_of(int job) const {
  for (const Group& group : groups) {
    job -= group.nodes;
    if (job < 0) return group;
  }
  return all_groups().back();
}

std::string resources_text(const RunSpec& spec) {
  std::vector<std::string> parts;
  if (spec.service && !spec.service->groups.empty()) {
    for (const ReplicaGroup& group : spec.service->groups) {
      const std::string each = to_text(group.resources.value_or(spec.resources));
      if (!each.empty()) parts.push_back(group.name + ": " + each);
    }
    return joined(parts, "; ");
  }
  for (const Group& group : spec.all_groups()) {
    const std::string each = to_text(group.resources);
    std::string count = spec.is_gang() ? fmt::format("nodes={}", group.nodes) : "";
    if (spec.max_nodes) count += fmt::format("..{}", *spec.max_nodes);
    if (spec.spares > 0) count += fmt::format("{}spares={}", count.empty() ? "" : " ", spec.spares);
    if (!count.empty() && !each.empty()) count += " ";
    parts.push_back(fmt::format("{}{}{}", spec.groups.empty() ? "" : group.name + ": ", count, each));
  }
  return joined(parts, "; ");
}

std::string to_text(const Share& share) {
  if (!share.memory && !share.memory_part) return to_text(*share.compute);
  return (share.memory ? to_text(*share.memory) : to_text(*share.memory_part * 100) + "%") +
         (share.compute ? "/" + to_text(*share.compute * 100) + "%" : "");
}

std::string to_text(const GpuRequest& gpu) {
  std::vector<std::string> parts;
  if (gpu.vendor) parts.emplace_back(name_of(*gpu.vendor));
  if (!gpu.names.empty()) parts.push_back(joined(gpu.names, ","));
  if (gpu.memory) parts.push_back(to_text(*gpu.memory));
  const bool is_fraction = gpu.share && !gpu.share->memory && !gpu.share->memory_part && gpu.count == Range<int>{1, 1};
  parts.push_back(is_fraction ? to_text(*gpu.share) : to_text(gpu.count));
  std::string text = joined(parts, ":");
  if (gpu.share && !is_fraction) text += " share=" + to_text(*gpu.share);
  if (gpu.share && gpu.share->strict) text += " strict";
  if (gpu.total_memory) text += " total_memory=" + to_text(*gpu.total_memory);
  if (const auto& least = gpu.compute_capability) {
    text += fmt::format(" compute_capability={}.{}", least->major, least->minor);
  }
  return text;
}

std::string to_text(const Resources& resources) {
  std::vector<std::string> parts;
  if (const auto& cpu = resources.cpu) {
    parts.push_back(
        fmt::format("cpu={}{}", cpu->arch ? fmt::format("{}:", name_of(*cpu->arch)) : "", to_text(cpu->count)));
  }
  if (resources.memory) parts.push_back("mem=" + to_text(*resources.memory));
  if (resources.disk) parts.push_back("disk=" + to_text(*resources.disk));
  if (resources.shm_size) parts.push_back("shm=" + to_text(*resources.shm_size));
  if (resources.gpu) parts.push_back("gpu=" + to_text(*resources.gpu));
  return joined(parts, " ");
}

}  // namespace inspan
