// Creates a job's cgroup, lists and kills its members, and removes it.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <set>
#include <thread>

#include "agent/cgroups/cgroups.h"
#include "agent/cgroups/devices.h"
#include "agent/cgroups/files.h"
#include "agent/cgroups/mounts.h"
#include "agent/cgroups/pids.h"
#include "agent/cgroups/resources.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {

bool try_remove(const std::string& folder) {
  return ::rmdir(folder.c_str()) == 0 || errno == ENOENT;
}

Result<> remove_folder(const std::string& top) {
  if (try_remove(top)) return {};
  const std::vector<std::string> folders = subtree(top);
  if (!std::ranges::all_of(folders, [](const std::string& folder) { return processes_in(folder).empty(); })) {
    return fail(ErrorKind::conflict, "cannot remove {}: it still has processes", top);
  }
  // A process leaves cgroup.procs a moment before it releases its cgroup.
  int pauses_left = 50;
  for (const std::string& folder : folders) {
    while (!try_remove(folder)) {
      if (errno != EBUSY || pauses_left-- == 0) return os::system_failure("remove", folder);
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }
  return {};
}

// Makes a cgroup, and first removes any old one of that name. An old cgroup is not reused, because its counters and its
// device rules cannot be reset.
Result<> recreate(const std::string& folder) {
  Result<> made = make_cgroup(folder);
  if (made || errno != EEXIST) return made;
  INSPAN_CHECK(remove_folder(folder));
  return make_cgroup(folder);
}

Result<> set_up(const Group& group, const Enforcement& enforcement, const Limits& limits) {
  for (const std::string& folder : folders_of(group)) INSPAN_CHECK(recreate(folder));
  if (enforcement.cpu) INSPAN_CHECK(limit_job_cpu(group, limits.reserved_cpu, limits.cpu_limit));
  if (enforcement.memory) INSPAN_CHECK(limit_job_memory(group, limits.reserved_memory, limits.memory_limit));
  if (enforcement.processes && limits.process_limit) INSPAN_CHECK(limit_processes(group, *limits.process_limit));
  if (enforcement.devices) INSPAN_CHECK(restrict_gpus(group, limits));
  return {};
}

}  // namespace

Group child(const Group& parent, const std::string& name) {
  Group group = parent;
  for (const auto hierarchy : kHierarchies) {
    if (!(group.*hierarchy).empty()) group.*hierarchy += "/" + name;
  }
  return group;
}

Result<> create(const Group& group, const Enforcement& enforcement, const Limits& limits) {
  Result<> outcome = set_up(group, enforcement, limits);
  if (!outcome) std::ranges::for_each(folders_of(group), try_remove);
  return outcome;
}

Result<> adopt(const Group& group, const Enforcement& enforcement, const Limits& limits) {
  if (enforcement.cpu) INSPAN_CHECK(limit_job_cpu(group, limits.reserved_cpu, std::nullopt));
  if (enforcement.devices) INSPAN_CHECK(restrict_gpus(group, limits));
  return {};
}

std::vector<pid_t> members(const Group& group) {
  std::set<pid_t> found;
  for (const std::string& top : folders_of(group)) {
    for (const std::string& folder : subtree(top)) {
      for (const pid_t pid : processes_in(folder)) found.insert(pid);
    }
  }
  return {found.begin(), found.end()};
}

void kill_members(const Group& group) {
  if (!group.unified.empty() && write_setting(group.unified, "cgroup.kill", 1)) return;
  // On v1, and before Linux 5.14, a member can fork between the listing and its signal. A member that has been
  // signalled cannot, so a pass that finds no new member is the last.
  constexpr int kMaxPasses = 100;
  std::set<pid_t> signalled;
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    const std::size_t before = signalled.size();
    for (const pid_t pid : members(group)) {
      if (signalled.insert(pid).second) ::kill(pid, SIGKILL);
    }
    if (signalled.size() == before) return;
  }
}

Result<> remove_folders(const Group& group) {
  for (const std::string& folder : folders_of(group)) INSPAN_CHECK(remove_folder(folder));
  return {};
}

Result<> remove(const Group& group) {
  INSPAN_CHECK(remove_folders(group));
  for (const std::string& folder : engine_folders(group)) {
    if (os::exists(folder)) INSPAN_CHECK(remove_folder(folder));
  }
  return {};
}

}  // namespace inspan::cgroups
