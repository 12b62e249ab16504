// Helpers that read and write the kernel's cgroup files, and walk its folders.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/cgroups/cgroups.h"

namespace inspan::cgroups {

inline constexpr std::array kHierarchies{&Group::unified, &Group::cpu,    &Group::cpuacct, &Group::memory,
                                         &Group::devices, &Group::hybrid, &Group::pids};

// Returns the pieces between any of the separators, without empty ones.
std::vector<std::string_view> split(std::string_view text, std::string_view separators = " \n");

// Returns the integer that `text` starts with, or nothing for a text such as "max".
std::optional<std::int64_t> leading_number(std::string_view text);

// Returns the value of `key` in a text of "key value" lines.
std::optional<std::int64_t> keyed_number(std::string_view text, std::string_view key);

// Returns the text of a file in a cgroup, or an empty string if `folder` is empty or the file cannot be read.
std::string read_setting(const std::string& folder, std::string_view file);
std::optional<std::int64_t> read_number(const std::string& folder, std::string_view file);

// These functions write a file in a cgroup. On failure errno holds the kernel's answer.
Result<> write_setting(const std::string& folder, std::string_view file, std::string_view value);
Result<> write_setting(const std::string& folder, std::string_view file, std::int64_t value);

// Makes a cgroup that everyone can read, because language runtimes size their heaps and pools from their own limits. On
// failure errno holds the cause.
Result<> make_cgroup(const std::string& folder);

// Returns each of the group's folders once, though controllers that are mounted together share one.
std::vector<std::string> folders_of(const Group& group);

// Does what `remove` does, for a group that no container engine has used. This spares reading the list of mounts.
Result<> remove_folders(const Group& group);

// Returns `folder` and its ancestors, the nearest first, up to the top of the mount.
std::vector<std::string> self_and_ancestors(const std::string& folder);

// Returns `folder` and every cgroup below it, children before their parents, or nothing if `folder` does not exist.
std::vector<std::string> subtree(const std::string& folder);

// Returns the processes in this cgroup itself that this process's PID namespace can see.
std::vector<pid_t> processes_in(const std::string& folder);

}  // namespace inspan::cgroups
