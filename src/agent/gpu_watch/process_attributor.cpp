#include "agent/gpu_watch/process_attributor.h"

#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "agent/attempt/processes.h"
#include "base/os/file.h"

namespace inspan::agent {
namespace {

// A process that is traced to no job is looked up again until it has been in this many reports.
constexpr int kMaxSightings = 6;

// Returns whether the driver's process id names the same process in /proc. Some drivers report the host's ids, and
// where the agent is in a container, such an id may be another process's there. So the process must then have a GPU
// driver mapped.
bool is_pid_trustworthy(int pid) {
  if (is_in_host_pid_namespace()) return true;
  const std::string maps = os::read_file(fmt::format("/proc/{}/maps", pid)).value_or("");
  return std::ranges::any_of(std::array{"/libcuda.so", "/dev/nvidia", "/dev/kfd"},
                             [&](const char* name) { return maps.find(name) != std::string::npos; });
}

std::map<int, AttemptKey> processes_of(const std::vector<const LocalAttempt*>& attempts) {
  std::map<int, AttemptKey> jobs;
  for (const LocalAttempt* attempt : attempts) {
    for (const pid_t pid : attempt::with_cgroup_members(attempt::descendants(attempt->supervisor), attempt->group))
      jobs[pid] = attempt->key;
  }
  return jobs;
}

std::optional<AttemptKey> pod_with(int pid, const std::vector<const LocalAttempt*>& attempts) {
  const std::string uid = attempt::pod_uid_of(pid);
  for (const LocalAttempt* attempt : attempts) {
    if (attempt->record.pod && attempt->record.pod->uid == uid) return attempt->key;
  }
  return std::nullopt;
}

std::optional<ForeignProcess> foreign_process_of(int pid) {
  struct stat status{};
  const std::string name = attempt::process_name(pid);
  if (name.empty() || ::stat(fmt::format("/proc/{}", pid).c_str(), &status) != 0) return std::nullopt;
  const passwd* owner = ::getpwuid(status.st_uid);
  return ForeignProcess{pid, name, owner != nullptr ? owner->pw_name : fmt::format("user {}", status.st_uid)};
}

}  // namespace

bool is_in_host_pid_namespace() {
  constexpr ino_t kHostPidNamespaceInode = 0xEFFFFFFC;
  struct stat own{};
  static const bool is_hosts = ::stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == kHostPidNamespaceInode;
  return is_hosts;
}

ProcessAttributor::Attribution ProcessAttributor::attribute(const std::vector<gpus::Process>& processes,
                                                            const std::vector<const LocalAttempt*>& attempts) {
  std::map<int, ProcessOwner> before = std::exchange(known_, {});
  std::optional<std::map<int, AttemptKey>> ours;
  Attribution attribution;
  for (const gpus::Process& process : processes) {
    ProcessOwner& process_owner = known_[process.pid] = std::move(before[process.pid]);
    if (process_owner.job && std::ranges::count(attempts, *process_owner.job, &LocalAttempt::key) == 0)
      process_owner = {};
    process_owner.sightings = std::min(process_owner.sightings + 1, kMaxSightings);
    if (!process_owner.job && process_owner.sightings < kMaxSightings && is_pid_trustworthy(process.pid)) {
      if (!ours) ours = processes_of(attempts);
      if (ours->contains(process.pid)) process_owner.job = ours->at(process.pid);
      if (!process_owner.job) process_owner.job = pod_with(process.pid, attempts);
      if (!process_owner.job) process_owner.foreign = foreign_process_of(process.pid);
    }
    if (process_owner.job) {
      JobProcesses& own = attribution.jobs[*process_owner.job];
      own.processes.push_back(process.pid);
      own.memory = own.memory && process.memory ? std::optional(*own.memory + *process.memory) : std::nullopt;
      continue;
    }
    attribution.has_unknown |= !process_owner.foreign;
    if (process_owner.sightings < 2 && !is_first_) continue;
    if (process_owner.foreign) {
      process_owner.foreign->memory = process.memory.value_or(Bytes{});
      process_owner.foreign->graphics = process.graphics;
      attribution.outsiders.push_back(*process_owner.foreign);
    } else {
      attribution.unknown += process.memory.value_or(Bytes{});
    }
  }
  is_first_ = false;
  return attribution;
}

}  // namespace inspan::agent
