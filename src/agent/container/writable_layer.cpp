#include "agent/container/writable_layer.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>
#include <sstream>

#include "agent/attempt/proc_files.h"

namespace inspan::container {
namespace {

// Returns the `upperdir` option of the process's root mount, or an empty string.
std::string upper_folder_of(pid_t pid) {
  constexpr std::string_view kOption = ",upperdir=";
  std::istringstream mounts(attempt::read_proc(pid, "mountinfo"));
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream fields(line);
    std::string mount_point;
    for (int field = 0; field < 5; ++field) fields >> mount_point;
    const std::size_t option = line.find(kOption);
    if (mount_point != "/" || option == std::string::npos) continue;
    const std::size_t start = option + kOption.size();
    return line.substr(start, line.find(',', start) - start);
  }
  return "";
}

}  // namespace

std::optional<WritableLayer> WritableLayer::of(pid_t first_process) {
  const std::string upper = upper_folder_of(first_process);
  os::Fd top(upper.starts_with('/') ? ::open(upper.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC) : -1);
  // That path is the engine's, and may mean another folder to the agent. An overlay's root has its upper folder's
  // times.
  struct stat outside{};
  struct stat inside{};
  if (!top || ::fstat(top.get(), &outside) != 0 ||
      ::stat(fmt::format("/proc/{}/root/", first_process).c_str(), &inside) != 0 ||
      outside.st_ctim.tv_sec != inside.st_ctim.tv_sec || outside.st_ctim.tv_nsec != inside.st_ctim.tv_nsec)
    return std::nullopt;
  return WritableLayer(std::move(top));
}

os::Fd WritableLayer::open_parent(const std::string& path) const {
  os::Fd folder(::fcntl(top_.get(), F_DUPFD_CLOEXEC, 0));
  for (const std::filesystem::path& name : std::filesystem::path(path).parent_path().relative_path())
    folder = os::Fd(::openat(folder.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return folder;
}

bool WritableLayer::move_in(const std::string& from_node, const std::string& to_container) const {
  const os::Fd parent = open_parent(to_container);
  const std::string name = std::filesystem::path(to_container).filename();
  return parent && ::renameat(AT_FDCWD, from_node.c_str(), parent.get(), name.c_str()) == 0;
}

bool WritableLayer::move_out(const std::string& from_container, const std::string& to_node) const {
  const os::Fd parent = open_parent(from_container);
  const std::string name = std::filesystem::path(from_container).filename();
  struct stat status{};
  return parent && ::fstatat(parent.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
         (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) &&
         ::renameat(parent.get(), name.c_str(), AT_FDCWD, to_node.c_str()) == 0;
}

}  // namespace inspan::container
