#include "agent/cgroups/mounts.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "agent/cgroups/files.h"

namespace inspan::cgroups {
namespace {

// The v2 hierarchy is the one that /proc/PID/cgroup lists with no controller.
constexpr std::string_view kUnified;

bool lists(std::string_view commas, std::string_view word) {
  return std::ranges::count(split(commas, ","), word) > 0;
}

// Undoes the octal escapes of mountinfo, which writes a space as \040.
std::string unescaped(std::string_view field) {
  std::string text;
  while (!field.empty()) {
    const bool escape = field.size() >= 4 && field.front() == '\\';
    unsigned char letter = field.front();
    if (escape) std::from_chars(field.begin() + 1, field.begin() + 4, letter, 8);
    text += static_cast<char>(letter);
    field.remove_prefix(escape ? 4 : 1);
  }
  return text;
}

std::vector<Mount> cgroup_mounts(std::string_view mountinfo) {
  std::vector<Mount> mounts = visible_mounts(mountinfo);
  std::erase_if(mounts, [](const Mount& mount) { return !mount.type.starts_with("cgroup"); });
  return mounts;
}

// Returns the process's cgroup path for a controller. The lines read ID:CONTROLLERS:PATH, and a path may hold colons.
std::optional<std::string_view> own_path(std::string_view memberships, std::string_view controller) {
  for (std::string_view line : split(memberships, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::size_t colon = line.find(':');
    if (colon == std::string_view::npos) continue;
    if (controller == kUnified ? colon == 0 : lists(line.substr(0, colon), controller)) return line.substr(colon + 1);
  }
  return std::nullopt;
}

// Returns the folder of the cgroup with this path, or an empty string if the mount does not show that cgroup.
std::string folder_in(const Mount& mount, std::string_view path) {
  const auto root = split(mount.root, "/");
  const auto steps = split(path, "/");
  const auto [unmatched, below] = std::ranges::mismatch(root, steps);
  if (unmatched != root.end() || std::find(below, steps.end(), "..") != steps.end()) return "";
  std::string folder = mount.point;
  for (auto step = below; step != steps.end(); ++step) folder.append("/").append(*step);
  return folder;
}

std::optional<std::string> path_among(const std::vector<Mount>& mounts, const std::string& folder) {
  for (const Mount& mount : mounts) {
    if (folder.starts_with(mount.point + "/"))
      return (mount.root == "/" ? "" : mount.root) + folder.substr(mount.point.size());
  }
  return std::nullopt;
}

}  // namespace

std::vector<Mount> visible_mounts(std::string_view mountinfo) {
  std::vector<Mount> mounts;
  std::set<std::string_view> points;
  std::vector<std::string_view> lines = split(mountinfo, "\n");
  std::ranges::reverse(lines);
  for (const std::string_view line : lines) {
    const std::size_t dash = line.find(" - ");
    if (dash == std::string_view::npos) continue;
    const auto place = split(line.substr(0, dash));
    const auto system = split(line.substr(dash + 3));
    if (place.size() < 5 || system.size() < 2 || !points.insert(place[4]).second) continue;
    const bool is_shared = line.find(" shared:") < dash;
    mounts.push_back({unescaped(place[3]), unescaped(place[4]), place[2], system.front(), system.back(), is_shared});
  }
  std::ranges::reverse(mounts);
  return mounts;
}

Group locate(std::string_view mountinfo, std::string_view memberships) {
  const std::vector<Mount> mounts = cgroup_mounts(mountinfo);
  const auto folder_for = [&](std::string_view controller) -> std::string {
    const auto path = own_path(memberships, controller);
    if (!path) return "";
    for (const Mount& mount : mounts) {
      if (controller == kUnified ? mount.type != "cgroup2" : !lists(mount.options, controller)) continue;
      if (std::string folder = folder_in(mount, *path); !folder.empty()) return folder;
    }
    return "";
  };
  Group legacy{.cpu = folder_for("cpu"),
               .cpuacct = folder_for("cpuacct"),
               .memory = folder_for("memory"),
               .devices = folder_for("devices"),
               .hybrid = folder_for(kUnified),
               .pids = folder_for("pids")};
  if (legacy.cpu.empty() && legacy.memory.empty()) return {.unified = legacy.hybrid};
  return legacy;
}

Group own_group() {
  return locate(read_setting("/proc/self", "mountinfo"), read_setting("/proc/self", "cgroup"));
}

std::optional<std::string> engine_path(const Group& group) {
  const std::string mountinfo = read_setting("/proc/self", "mountinfo");
  return path_among(cgroup_mounts(mountinfo), group.unified.empty() ? group.memory : group.unified);
}

std::vector<std::string> engine_folders(const Group& group) {
  if (group.memory.empty()) return {};
  const std::string mountinfo = read_setting("/proc/self", "mountinfo");
  const std::vector<Mount> mounts = cgroup_mounts(mountinfo);
  const auto path = path_among(mounts, group.memory);
  if (!path) return {};
  std::vector<std::string> folders;
  for (const Mount& mount : mounts) {
    if (std::string folder = folder_in(mount, *path); folder.size() > mount.point.size())
      folders.push_back(std::move(folder));
  }
  return folders;
}

}  // namespace inspan::cgroups
