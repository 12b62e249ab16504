#include "agent/container/confine.h"

#include <unistd.h>

#include <algorithm>

#include "agent/cgroups/files.h"
#include "agent/cgroups/network.h"
#include "agent/container/client.h"
#include "base/text/text.h"

namespace inspan::container {
namespace {

using cgroups::AddressRule;
using cgroups::Group;

// Keeps only the hierarchies in which the container has a cgroup to itself. An engine with no right to create cgroups
// leaves a container in the engine's cgroup, among other processes.
Group only_its_own(Group group, const std::string& container_id) {
  for (const auto hierarchy : cgroups::kHierarchies) {
    if (container_id.empty() || (group.*hierarchy).find(container_id) == std::string::npos) (group.*hierarchy).clear();
  }
  return group;
}

// Returns rules that block all of the engine's bridge but the container itself and its gateway. A network for each job
// would do the same, but takes as long to create as a container, and Docker has addresses for only thirty.
std::vector<AddressRule> neighbours_of(const boost::json::value& details) {
  std::vector<AddressRule> rules;
  boost::json::error_code ignored;
  const boost::json::value* networks = details.find_pointer("/NetworkSettings/Networks", ignored);
  if (networks == nullptr || !networks->is_object()) return rules;
  const auto add = [&](const std::string& own, std::int64_t prefix, const std::string& gateway) {
    if (own.empty() || prefix <= 0) return;
    if (!gateway.empty()) rules.push_back({.address = gateway, .allowed = true});
    rules.push_back({.address = own, .allowed = true});
    rules.push_back({.address = own, .prefix = static_cast<int>(prefix)});
  };
  for (const auto& entry : networks->get_object()) {
    const boost::json::value& network = entry.value();
    add(text_at(network, "/IPAddress"), number_at(network, "/IPPrefixLen"), text_at(network, "/Gateway"));
    add(text_at(network, "/GlobalIPv6Address"), number_at(network, "/GlobalIPv6PrefixLen"),
        text_at(network, "/IPv6Gateway"));
  }
  if (!rules.empty()) rules.push_back({.address = "fe80::", .prefix = 10});
  return rules;
}

std::string gpus_named(const std::vector<int>& minors, const attempt::Job& job) {
  const std::vector<Gpu>& gpus = job.container->node_gpus;
  std::vector<std::string> names;
  for (const int minor : minors) {
    const auto gpu = std::ranges::find(gpus, minor, &Gpu::device_minor);
    names.push_back(
        fmt::format("/dev/nvidia{}{}", minor, gpu == gpus.end() ? "" : fmt::format(" (GPU {})", gpu->index)));
  }
  return listed(names);
}

std::vector<int> without(std::vector<int> minors, const std::vector<int>& others) {
  std::erase_if(minors, [&](int minor) { return std::ranges::count(others, minor) > 0; });
  return minors;
}

}  // namespace

Result<Group> confine(pid_t first_process, const boost::json::value& details, const attempt::Job& job,
                      std::vector<std::string>& notices) {
  INSPAN_TRY(all, cgroups::group_of(first_process));
  Group group = only_its_own(all, text_at(details, "/Id"));
  // The engine has set the hard limits, and only root can add settings to the engine's cgroups.
  if (::geteuid() == 0) INSPAN_CHECK(cgroups::adopt(group, job.enforcement, job.limits));

  std::vector<AddressRule> rules;
  rules.reserve(job.terms.blocked_addresses.size());
  for (const std::string& address : job.terms.blocked_addresses) rules.push_back({address});
  if (!job.gang) std::ranges::move(neighbours_of(details), std::back_inserter(rules));
  if (const Result<> filtered = cgroups::filter_addresses(group, rules); !filtered) {
    if (!job.terms.blocked_addresses.empty()) return fail(filtered.error());
    notices.emplace_back(
        "the container can reach others on its node: keeping it apart takes an agent that is root, and cgroup v2");
  }
  return group;
}

Result<> require_own_gpus(const std::vector<int>& usable_minors, const attempt::Job& job, bool is_podman) {
  if (const auto lacking = without(job.limits.granted_gpu_minors, usable_minors); !lacking.empty()) {
    return fail(ErrorKind::unfit, "the container cannot open {}, which the job was granted; {}",
                gpus_named(lacking, job),
                is_podman ? "the node's CDI file may be out of date: run nvidia-ctk cdi generate"
                          : "check the node's NVIDIA Container Toolkit");
  }
  if (const auto extra = without(usable_minors, job.limits.granted_gpu_minors); !extra.empty()) {
    return fail(
        ErrorKind::failed,
        "the container can open {}, which the job was not granted: {}, and the node cannot restrict its devices",
        gpus_named(extra, job),
        job.container->privileged || job.container->docker ? "a privileged container has every device"
                                                           : "the engine gave it more than was asked for");
  }
  return {};
}

}  // namespace inspan::container
