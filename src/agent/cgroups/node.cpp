// Prepares the node's own cgroup: where it goes, what it offers, and which limits really hold in it.
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "agent/cgroups/cgroups.h"
#include "agent/cgroups/delegation.h"
#include "agent/cgroups/devices.h"
#include "agent/cgroups/files.h"
#include "agent/cgroups/machine_memory.h"
#include "agent/cgroups/mounts.h"
#include "agent/cgroups/pids.h"
#include "agent/cgroups/resources.h"

namespace inspan::cgroups {
namespace {

Millicores machine_cpus() {
  return kCore * ::sysconf(_SC_NPROCESSORS_ONLN);
}

// Tests the limits by taking a job that does nothing through its whole life: its group is created, entered and removed.
Result<> probe(const Group& node, const Enforcement& enforcement) {
  const Group trial = child(node, ".probe");
  const Limits limits{.reserved_cpu = kCore,
                      .cpu_limit = kCore,
                      .reserved_memory = kMegabyte * 64,
                      .memory_limit = kMegabyte * 64,
                      .other_gpu_minors = {0},
                      .process_limit = 1};
  INSPAN_CHECK(create(trial, enforcement, limits));
  const Result<pid_t> pid = fork_into(trial);
  if (pid == 0) ::_exit(0);
  if (pid) TEMP_FAILURE_RETRY(::waitpid(*pid, nullptr, 0));
  const Result<> removed = remove(trial);
  return pid ? removed : fail(pid.error());
}

// Makes the node's folder in one hierarchy, and checks that a process can enter a group below it.
Result<> open_hierarchy(const Group& alone) {
  const std::string folder = folders_of(alone).front();
  Result<> made = make_cgroup(folder);
  if (!made && errno == EROFS) return fail(ErrorKind::failed, "cgroups are mounted read-only");
  if (!made && errno != EEXIST && ::geteuid() == 0) return made;
  if (!alone.unified.empty()) delegate_controllers(folder);
  Result<> entered = probe(alone, {});
  if (entered) return {};
  if (made) ::rmdir(folder.c_str());
  if (::geteuid() != 0) return fail(ErrorKind::failed, "no right to create cgroups; run as root to enforce them");
  return entered;
}

Result<> require_controller(const Group& node, const std::string& v1_folder, std::string_view controller) {
  if (!v1_folder.empty() || has_controller(node.unified, controller)) return {};
  if (node.unified.empty()) return fail(ErrorKind::failed, "the {} cgroup controller is not mounted", controller);
  return fail(ErrorKind::failed, "the {} cgroup controller is not delegated to inspan; {}", controller,
              ::geteuid() == 0 ? "enable it in the parent cgroup" : "run as root to enforce them");
}

Result<> enforce_cpu(const Group& node, Millicores offered) {
  INSPAN_CHECK(require_controller(node, node.cpu, "cpu"));
  // A quota of the whole machine could only throttle by mistake, so none is set then.
  INSPAN_CHECK(limit_node_cpu(node, offered < machine_cpus() ? std::optional(offered) : std::nullopt));
  return probe(node, {.cpu = true});
}

Result<> enforce_memory(const Group& node, Bytes offered) {
  INSPAN_CHECK(require_controller(node, node.memory, "memory"));
  INSPAN_CHECK(limit_node_memory(node, offered));
  return probe(node, {.memory = true});
}

Result<> enforce_processes(const Group& node) {
  INSPAN_CHECK(require_controller(node, node.pids, "pids"));
  INSPAN_CHECK(limit_processes(node, node_process_budget()));
  return probe(node, {.processes = true});
}

Result<> enforce_devices(const Group& node) {
  if (node.unified.empty()) INSPAN_CHECK(require_controller(node, node.devices, "devices"));
  if (gpus_allowed_by_wildcard(node)) {
    return fail(ErrorKind::failed, "the devices cgroup allows GPUs by a wildcard; list them one by one");
  }
  Result<> probed = probe(node, {.devices = true});
  if (probed || ::geteuid() == 0) return probed;
  return fail(ErrorKind::failed, "no right to restrict devices; run as root to enforce them");
}

}  // namespace

Capacity own_capacity() {
  Capacity capacity{machine_cpus(), machine_memory()};
  std::array<cpu_set_t, 8> affinity{};  // A single cpu_set_t ends at 1,024 CPUs, and the kernel at 8,192.
  if (::sched_getaffinity(0, sizeof affinity, affinity.data()) == 0) {
    capacity.cpus = kCore * CPU_COUNT_S(sizeof affinity, affinity.data());
  }
  const Group own = own_group();
  if (const auto ceiling = cpu_ceiling(own)) capacity.cpus = std::min(capacity.cpus, *ceiling);
  if (const auto ceiling = memory_ceiling(own)) capacity.memory = std::min(capacity.memory, *ceiling);
  return capacity;
}

NodeGroup prepare_node(const std::string& name, const Capacity& offered) {
  Group parent = own_group();
  if (folders_of(parent).empty()) return {.enforcement = {.cause = "no cgroup file system is mounted"}};
  if (!parent.unified.empty()) parent.unified = prepare_parent(parent.unified);

  NodeGroup node{.group = child(parent, name)};
  // Only the first failure is reported, since the others follow from it.
  const auto holds = [&](const Result<>& outcome) {
    if (!outcome && node.enforcement.cause.empty()) node.enforcement.cause = outcome.error().message;
    return outcome.has_value();
  };
  for (const auto hierarchy : kHierarchies) {
    Group alone;
    alone.*hierarchy = node.group.*hierarchy;
    if (!(alone.*hierarchy).empty() && !holds(open_hierarchy(alone))) (node.group.*hierarchy).clear();
  }
  node.enforcement.cpu = holds(enforce_cpu(node.group, offered.cpus));
  node.enforcement.memory = holds(enforce_memory(node.group, offered.memory));
  node.enforcement.devices = holds(enforce_devices(node.group));
  node.enforcement.processes = enforce_processes(node.group).has_value();
  if (node.enforcement.cpu && node.enforcement.memory && node.enforcement.devices) node.enforcement.cause.clear();
  return node;
}

}  // namespace inspan::cgroups
