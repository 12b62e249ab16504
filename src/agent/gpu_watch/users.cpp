#include "agent/gpu_watch/users.h"

#include <pwd.h>
#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "agent/attempt/processes.h"
#include "base/os/file.h"

namespace inspan::agent {
namespace {

// A process that is traced to no job is looked up again until it has been in this many reports.
constexpr int kSightingsToSettle = 6;

// Returns whether the driver's process id names the same process in /proc. Some drivers report the host's ids, and
// where the agent is in a container, such an id may be another process's there. So the process must then have a GPU
// driver mapped.
bool is_the_one_meant(int pid) {
  if (sees_all_processes()) return true;
  const std::string maps = os::read_file(fmt::format("/proc/{}/maps", pid)).value_or("");
  return std::ranges::any_of(std::array{"/libcuda.so", "/dev/nvidia", "/dev/kfd"},
                             [&](const char* name) { return maps.find(name) != std::string::npos; });
}

std::map<int, AttemptKey> processes_of(const std::vector<const Supervised*>& attempts) {
  std::map<int, AttemptKey> jobs;
  for (const Supervised* attempt : attempts) {
    for (const pid_t pid : attempt::with_members(attempt::descendants(attempt->supervisor), attempt->group))
      jobs[pid] = attempt->key;
  }
  return jobs;
}

std::optional<AttemptKey> pod_with(int pid, const std::vector<const Supervised*>& attempts) {
  const std::string uid = attempt::pod_of(pid);
  for (const Supervised* attempt : attempts) {
    if (attempt->record.pod && attempt->record.pod->uid == uid) return attempt->key;
  }
  return std::nullopt;
}

std::optional<Outsider> outsider_for(int pid) {
  struct stat status{};
  const std::string name = attempt::process_name(pid);
  if (name.empty() || ::stat(fmt::format("/proc/{}", pid).c_str(), &status) != 0) return std::nullopt;
  const passwd* owner = ::getpwuid(status.st_uid);
  return Outsider{pid, name, owner != nullptr ? owner->pw_name : fmt::format("user {}", status.st_uid)};
}

}  // namespace

bool sees_all_processes() {
  constexpr ino_t kHostsNamespace = 0xEFFFFFFC;
  struct stat own{};
  static const bool is_hosts = ::stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == kHostsNamespace;
  return is_hosts;
}

GpuUsers::Census GpuUsers::take(const std::vector<gpus::Process>& processes,
                                const std::vector<const Supervised*>& attempts) {
  std::map<int, Identity> before = std::exchange(known_, {});
  std::optional<std::map<int, AttemptKey>> ours;
  Census census;
  for (const gpus::Process& process : processes) {
    Identity& identity = known_[process.pid] = std::move(before[process.pid]);
    if (identity.job && std::ranges::count(attempts, *identity.job, &Supervised::key) == 0) identity = {};
    identity.sightings = std::min(identity.sightings + 1, kSightingsToSettle);
    if (!identity.job && identity.sightings < kSightingsToSettle && is_the_one_meant(process.pid)) {
      if (!ours) ours = processes_of(attempts);
      if (ours->contains(process.pid)) identity.job = ours->at(process.pid);
      if (!identity.job) identity.job = pod_with(process.pid, attempts);
      if (!identity.job) identity.outsider = outsider_for(process.pid);
    }
    if (identity.job) {
      Own& own = census.jobs[*identity.job];
      own.processes.push_back(process.pid);
      own.memory = own.memory && process.memory ? std::optional(*own.memory + *process.memory) : std::nullopt;
      continue;
    }
    census.has_unknown |= !identity.outsider;
    if (identity.sightings < 2 && !is_first_) continue;
    if (identity.outsider) {
      identity.outsider->memory = process.memory.value_or(Bytes{});
      identity.outsider->graphics = process.graphics;
      census.outsiders.push_back(*identity.outsider);
    } else {
      census.unknown += process.memory.value_or(Bytes{});
    }
  }
  is_first_ = false;
  return census;
}

}  // namespace inspan::agent
