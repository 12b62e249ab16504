#include "base/os/home.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/os/file.h"
#include "base/os/system.h"

namespace inspan::os {
namespace {

bool on_network_file_system(std::string path) {
  constexpr long kLustre = 0x0BD00BD0;
  constexpr long kGpfs = 0x47504653;
  constexpr long kBeegfs = 0x19830326;
  constexpr auto kNetwork = std::to_array<long>({NFS_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, CEPH_SUPER_MAGIC,
                                                 AFS_FS_MAGIC, AFS_SUPER_MAGIC, kLustre, kGpfs, kBeegfs});
  struct statfs status{};
  while (::statfs(path.c_str(), &status) != 0 && path.size() > 1) path = parent_of(path);
  return std::ranges::find(kNetwork, status.f_type) != kNetwork.end();
}

Result<std::string> xdg_folder(const std::string& setting, std::string_view below_home) {
  if (const auto folder = variable(setting)) return *folder + "/inspan";
  if (const auto home = variable("HOME")) return fmt::format("{}/{}/inspan", *home, below_home);
  return fail(ErrorKind::failed, "HOME is not set; set INSPAN_HOME to the folder where inspan may keep its files");
}

// Returns a local folder to use when the home folder is on a network file system. Anyone can create a folder in
// /var/tmp, so an existing one is used only if it is ours.
Result<std::string> local_fallback_folder() {
  std::string path = ::geteuid() == 0 ? "/var/lib/inspan" : fmt::format("/var/tmp/inspan-{}", ::geteuid());
  INSPAN_CHECK(make_folder(path));
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
    return fail(ErrorKind::failed, "{} belongs to someone else; set INSPAN_HOME to a folder on a local disk", path);
  }
  return path;
}

}  // namespace

Result<std::string> config_folder() {
  if (const auto home = variable("INSPAN_HOME")) return absolute(*home);
  return xdg_folder("XDG_CONFIG_HOME", ".config");
}

Result<std::string> data_folder(std::string_view program) {
  if (const auto home = variable("INSPAN_HOME")) return absolute(fmt::format("{}/{}", *home, program));
  INSPAN_TRY(state, xdg_folder("XDG_STATE_HOME", ".local/state"));
  if (!on_network_file_system(state)) return fmt::format("{}/{}/{}", state, host_name(), program);
  INSPAN_TRY(local, local_fallback_folder());
  return fmt::format("{}/{}", local, program);
}

Result<> make_data_folder(const std::string& path) {
  if (on_network_file_system(path)) {
    return fail(ErrorKind::failed, "{} is on a network file system; choose a folder on a local disk", path);
  }
  return make_folder(path);
}

Result<Fd> lock_folder(const std::string& path, std::string_view program) {
  INSPAN_TRY(file, open_file(path + "/lock", O_RDWR | O_CREAT));
  // A process that was killed a moment ago may not have released the lock yet.
  for (int tries = 0; tries < 20; ++tries) {
    struct flock whole{.l_type = F_WRLCK};
    if (::fcntl(file.get(), F_SETLK, &whole) == 0) return std::move(file);
    if (errno != EAGAIN && errno != EACCES) return system_failure("lock", path);
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
  return fail(ErrorKind::conflict, "another {} (process {}) is already using {}", program,
              lock_holder(path).value_or(0), path);
}

std::optional<pid_t> lock_holder(const std::string& path) {
  const auto file = open_file(path + "/lock", O_RDONLY);
  struct flock whole{.l_type = F_WRLCK};
  if (!file || ::fcntl(file->get(), F_GETLK, &whole) != 0 || whole.l_type == F_UNLCK || whole.l_pid <= 0)
    return std::nullopt;
  return whole.l_pid;
}

}  // namespace inspan::os
