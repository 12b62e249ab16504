// Finds a place for jobs on cgroup v2. Under its "no internal processes" rule, only the root may both hold processes
// and give controllers to its children.
#pragma once

#include <string>
#include <string_view>

namespace inspan::cgroups {

// Returns the folder to make the node's group in, given this process's own. That folder gives its children the CPU and
// memory controllers as far as that can be arranged, which may move this process, and inspan's others, to a leaf
// cgroup.
std::string prepare_parent(const std::string& own);

// Enables for the children of `folder` those of the CPU, memory and pids controllers that it has. Returns false if the
// CPU or the memory controller was refused.
bool delegate_controllers(const std::string& folder);

bool has_controller(const std::string& folder, std::string_view controller);

}  // namespace inspan::cgroups
