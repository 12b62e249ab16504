// Finds where a process's cgroups are in the file system.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/cgroups/cgroups.h"

namespace inspan::cgroups {

// A line of /proc/PID/mountinfo.
struct Mount {
  std::string root;  // The folder of the mounted file system, or the cgroup, that appears at `point`.
  std::string point;
  std::string_view device;
  std::string_view type;
  std::string_view options;
  // What is mounted below this mount also appears in the namespaces that were copied from this one.
  bool is_shared = false;
};

// Returns the last mount at each point, from the text of /proc/PID/mountinfo. The text must outlive the result.
std::vector<Mount> visible_mounts(std::string_view mountinfo);

// Returns a process's cgroup, from the texts of /proc/PID/mountinfo and /proc/PID/cgroup. The result has v1 folders and
// `hybrid` if v1 has the CPU or the memory controller, and otherwise only `unified`.
Group locate(std::string_view mountinfo, std::string_view memberships);

Group own_group();

// Returns, on v1, the folder at the group's `engine_path` in each mounted hierarchy, whether or not that folder exists.
std::vector<std::string> engine_folders(const Group& group);

}  // namespace inspan::cgroups
