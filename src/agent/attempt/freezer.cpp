#include "agent/attempt/freezer.h"

#include <csignal>
#include <set>

#include "agent/cgroups/files.h"

namespace inspan::attempt {
namespace {

bool set_freezer(const cgroups::Group& group, bool frozen) {
  const std::string& folder = group.v2_folder();
  return !folder.empty() && cgroups::write_setting(folder, "cgroup.freeze", frozen ? 1 : 0);
}

}  // namespace

void freeze(const FreezeTarget& job) {
  if (set_freezer(job.group, true)) return;
  // A process can fork between being listed and being signalled, so the passes go on until one finds no new process.
  constexpr int kMaxPasses = 100;
  std::set<pid_t> stopped;
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    const std::size_t before = stopped.size();
    for (const pid_t pid : job.processes()) {
      if (stopped.insert(pid).second) job.signal(pid, SIGSTOP);
    }
    if (stopped.size() == before) return;
  }
}

void thaw(const FreezeTarget& job) {
  if (set_freezer(job.group, false)) return;
  // Children are continued first. Otherwise a shell would see them as stopped and move on.
  const std::vector<pid_t> processes = job.processes();
  for (auto pid = processes.rbegin(); pid != processes.rend(); ++pid) job.signal(*pid, SIGCONT);
}

}  // namespace inspan::attempt
