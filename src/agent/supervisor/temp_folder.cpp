#include "agent/supervisor/temp_folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <string_view>
#include <utility>

#include "agent/attempt/temp_folder_path.h"
#include "base/os/system.h"

namespace inspan::supervisor {
namespace {

os::Fd open_folder(int parent, const char* name) {
  return os::Fd(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

template <class Visit>
void for_each_name(const os::Fd& folder, Visit visit) {
  const auto close = [](DIR* open) { ::closedir(open); };
  const std::unique_ptr<DIR, decltype(close)> listing(::fdopendir(open_folder(folder.get(), ".").release()), close);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    const std::string_view name = static_cast<const char*>(entry->d_name);
    if (name != "." && name != "..") visit(std::string(name));
  }
}

// A remover of the contents of a folder that another account has filled. It follows no symbolic link and enters no
// mount. Each subfolder is moved up to the top before it is opened: the kernel refuses that move for a mount point, and
// a deep tree needs no more descriptors than a shallow one.
class TreeRemover {
 public:
  explicit TreeRemover(const os::Fd& top) : top_(top) {}

  void run() {
    // A process outside the job could keep adding folders.
    constexpr int kMaxPasses = 100'000;
    for (int pass = 0; pass < kMaxPasses && std::exchange(has_progressed_, false); ++pass) {
      for_each_name(top_, [this](const std::string& name) {
        const std::string moved = remove_or_move_up(top_, name);
        if (!moved.empty()) remove_subfolder(moved);
      });
    }
  }

 private:
  // Unlinks a file, or moves a folder up to the top. Returns the folder's new name, or an empty string if there is
  // none.
  std::string remove_or_move_up(const os::Fd& parent, const std::string& name) {
    if (::unlinkat(parent.get(), name.c_str(), 0) == 0) return progress();
    if (errno != EISDIR) return unmount_if_busy(parent, name);
    // A read-only folder keeps out only a supervisor that is not root, and such a supervisor owns the folder.
    if (::geteuid() != 0) std::ignore = ::fchmodat(parent.get(), name.c_str(), 0700, 0);
    if (prefix_.empty()) prefix_ = os::random_hex(8) + "-";
    if (name.starts_with(prefix_) && &parent == &top_) return name;
    std::string moved = prefix_ + std::to_string(next_++);
    if (::renameat(parent.get(), name.c_str(), top_.get(), moved.c_str()) != 0) return unmount_if_busy(parent, name);
    return progress(std::move(moved));
  }

  // Unmounts a mount point. Whatever the mount covered is removed in the next pass.
  std::string unmount_if_busy(const os::Fd& parent, const std::string& name) {
    if (errno != EBUSY) return "";
    const std::string point = fmt::format("/proc/self/fd/{}/{}", parent.get(), name);
    return ::umount2(point.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW) == 0 ? progress() : "";
  }

  std::string progress(std::string moved = "") {
    has_progressed_ = true;
    return moved;
  }

  void remove_subfolder(const std::string& name) {
    const os::Fd folder = open_folder(top_.get(), name.c_str());
    if (folder) for_each_name(folder, [&](const std::string& inner) { remove_or_move_up(folder, inner); });
    if (::unlinkat(top_.get(), name.c_str(), AT_REMOVEDIR) == 0) has_progressed_ = true;
  }

  const os::Fd& top_;
  std::string prefix_;
  std::int64_t next_ = 0;
  bool has_progressed_ = true;
};

}  // namespace

Result<> TempFolder::make(const attempt::Record& record, const attempt::UnixAccount& owner) {
  std::string path = record.temp_folder;
  if (::mkdir(path.c_str(), 0700) != 0) {
    if (errno == EEXIST) path = attempt::suffixed_temp_folder(record);
    if (::mkdir(path.c_str(), 0700) != 0) return os::system_failure("create", path);
  }
  folder_ = open_folder(AT_FDCWD, path.c_str());
  if (!folder_ || (owner.uid != ::geteuid() && ::fchown(folder_.get(), owner.uid, owner.gid) != 0))
    return os::system_failure("give away", path);
  // systemd-tmpfiles deletes old files under /tmp, except in a folder that is locked.
  ::flock(folder_.get(), LOCK_SH | LOCK_NB);
  path_ = std::move(path);
  return {};
}

void TempFolder::clear() const {
  if (folder_) TreeRemover(folder_).run();
}

void remove_temp_folder(const attempt::Record& record) {
  if (record.temp_folder.empty()) return;
  for (const std::string& path : {record.temp_folder, attempt::suffixed_temp_folder(record)}) {
    const os::Fd folder = open_folder(AT_FDCWD, path.c_str());
    // A locked folder belongs to a supervisor that is still alive.
    if (!folder || (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)) continue;
    TreeRemover(folder).run();
    ::rmdir(path.c_str());
  }
}

}  // namespace inspan::supervisor
