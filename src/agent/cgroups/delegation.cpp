#include "agent/cgroups/delegation.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <thread>

#include "agent/cgroups/files.h"
#include "base/os/file.h"

namespace inspan::cgroups {
namespace {
namespace fs = std::filesystem;

// These controllers decide where the node's group goes. `pids` is added wherever that is.
constexpr std::array<std::string_view, 2> kControllers{"cpu", "memory"};
constexpr const char* kLeaf = "/inspan-daemons";

bool has_word(const std::string& folder, std::string_view file, std::string_view controller) {
  const std::string listing = read_setting(folder, file);
  return std::ranges::count(split(listing), controller) > 0;
}

int count_listed(const std::string& folder, std::string_view file) {
  return static_cast<int>(std::ranges::count_if(kControllers, [&](auto name) { return has_word(folder, file, name); }));
}

// A cgroup namespace's root looks like the real root in /proc, but has this file as any other cgroup does.
bool is_true_root(const std::string& folder) {
  return !os::exists(folder + "/cgroup.type");
}

// Moving a process takes the right to write cgroup.procs in the common ancestor of both ends.
bool is_writable(const std::string& folder) {
  const auto may_write = [](const std::string& path) {
    return ::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
  };
  return may_write(folder) && may_write(folder + "/cgroup.procs");
}

// Returns whether all the processes in a cgroup run inspan's programs. A program's folder alone does not tell, since an
// installed inspan shares /usr/bin with the shell that started it.
bool holds_only_inspan(const std::string& folder) {
  std::error_code code;
  const fs::path ours = fs::read_symlink("/proc/self/exe", code);
  return std::ranges::all_of(processes_in(folder), [&](pid_t pid) {
    const fs::path program = fs::read_symlink(fmt::format("/proc/{}/exe", pid), code);
    if (code) return code == std::errc::no_such_file_or_directory;  // The process has ended.
    return program == ours ||
           (program.parent_path() == ours.parent_path() && program.filename().string().starts_with("inspan"));
  });
}

// Enables `pids` if `memory` is enabled already. Like `cpu`, `pids` must not be the first controller to be enabled
// where processes may remain.
void delegate_pids(const std::string& folder) {
  if (has_word(folder, "cgroup.subtree_control", "memory") && has_controller(folder, "pids"))
    std::ignore = write_setting(folder, "cgroup.subtree_control", "+pids");
}

// Moves a cgroup's processes to a leaf below it, so that it can give controllers to its children.
void vacate_and_delegate(const std::string& folder) {
  const std::string leaf = folder + kLeaf;
  if (!make_cgroup(leaf) && errno != EEXIST) return;
  // A process may fork, or end, between the listing and its move, and one that is ending cannot be moved.
  constexpr int kPasses = 10;
  for (int pass = 0; pass < kPasses; ++pass) {
    for (const pid_t pid : processes_in(folder)) {
      if (!write_setting(leaf, "cgroup.procs", pid) && errno != ESRCH) return;
    }
    // Enabling `cpu` where processes remain would succeed, and would make the folder the root of a threaded subtree,
    // which cannot hold jobs.
    if (read_setting(folder, "cgroup.procs").empty() && delegate_controllers(folder)) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1 << pass));
  }
}

}  // namespace

std::string prepare_parent(const std::string& own) {
  std::vector<std::string> folders = self_and_ancestors(own);
  if (folders.size() > 1 && own.ends_with(kLeaf)) folders.erase(folders.begin());
  if (folders.empty()) return own;
  const std::string& home = folders.front();

  // The nearest cgroup with the most controllers wins. At the top of the mount the agent is in a container, all of
  // whose processes it may move.
  const bool may_vacate = folders.size() == 1 || holds_only_inspan(home);
  std::string best = home;
  int most = 0;
  for (const std::string& folder : folders) {
    const bool may_enable = is_true_root(folder) || (folder == home && may_vacate);
    const int count = count_listed(folder, may_enable ? "cgroup.controllers" : "cgroup.subtree_control");
    if (count > most && is_writable(folder)) {
      most = count;
      best = folder;
    }
  }
  if (most <= count_listed(best, "cgroup.subtree_control")) {
    delegate_pids(best);
    return best;
  }
  // A controller that these calls fail to enable is found missing when the node is probed.
  if (is_true_root(best)) {
    delegate_controllers(best);
  } else {
    vacate_and_delegate(best);
  }
  return best;
}

bool delegate_controllers(const std::string& folder) {
  // The controllers are enabled one at a time, so that a refusal of one leaves the other.
  bool all = true;
  for (const std::string_view controller : kControllers) {
    if (!has_controller(folder, controller)) continue;
    if (!write_setting(folder, "cgroup.subtree_control", fmt::format("+{}", controller))) all = false;
  }
  delegate_pids(folder);
  return all;
}

bool has_controller(const std::string& folder, std::string_view controller) {
  return has_word(folder, "cgroup.controllers", controller);
}

}  // namespace inspan::cgroups
