#include "agent/disk/stray_writes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <deque>
#include <filesystem>
#include <optional>
#include <set>

#include "agent/attempt/processes.h"
#include "agent/disk/disks.h"
#include "base/os/file.h"

namespace inspan::agent {
namespace {

namespace fs = std::filesystem;
using policy::DiskUse;

// A job may work in a home folder with millions of files, so the breadth-first search ends after this many entries.
constexpr std::int64_t kMaxEntries = 100'000;
constexpr std::size_t kMaxKnownFolders = 100;

class StrayWriteSearch {
 public:
  StrayWriteSearch(WritingJob& writer, dev_t device) : writer_(writer), device_(device) {
    for (const std::string& folder : writer.own_folders) {
      if (const auto status = status_here(folder)) own_.insert(status->st_ino);
    }
    seen_ = own_;
  }

  DiskUse run() {
    for (const pid_t pid : writer_.processes) add_open_files(pid);
    for (const pid_t pid : writer_.processes) add_start(fmt::format("/proc/{}/cwd", pid));
    const std::string root = writer_.processes.empty() ? "" : fmt::format("/proc/{}/root", writer_.processes.front());
    for (const std::string& folder : writer_.known_folders) add_start(root + folder);
    add_closed_files();
    if (writer_.written) return {std::min(closed_.bytes, *writer_.written), closed_.inodes};
    attempt::WriteCounters most = attempt::writes_of(writer_.supervisor);
    for (const pid_t pid : writer_.processes) {
      const attempt::WriteCounters own = attempt::writes_of(pid);
      most = {most.bytes + own.bytes, most.calls + own.calls};
    }
    return open_ += policy::least_of(closed_, {most.bytes, most.calls});
  }

 private:
  // Returns a file's status, or nothing if the file is on another device. The device is checked from cached attributes,
  // so the call returns even if another file system's server hangs.
  std::optional<struct stat> status_here(const std::string& path, int flags = 0) const {
    struct statx cached{};
    struct stat status{};
    if (::statx(AT_FDCWD, path.c_str(), flags | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, STATX_TYPE, &cached) != 0 ||
        makedev(cached.stx_dev_major, cached.stx_dev_minor) != device_ ||
        ::fstatat(AT_FDCWD, path.c_str(), &status, flags) != 0)
      return std::nullopt;
    return status;
  }

  // Returns whether the folder is within one of the job's own. It compares inodes, since a container has other paths
  // for those folders.
  bool is_in_own_folder(std::string folder) const {
    for (ino_t below = 0;; folder += "/..") {
      const auto status = status_here(folder);
      if (!status || status->st_ino == below) return false;
      if (own_.contains(status->st_ino)) return true;
      below = status->st_ino;
    }
  }

  void add_start(const std::string& folder) {
    const auto status = status_here(folder);
    if (status && !is_in_own_folder(folder) && seen_.insert(status->st_ino).second) folders_.emplace_back(folder);
  }

  void add_open_files(pid_t pid) {
    const std::string descriptors = fmt::format("/proc/{}/fd", pid);
    if (struct stat process{}; ::stat(descriptors.c_str(), &process) == 0) accounts_.insert(process.st_uid);
    for (const std::string& name : os::list_folder(descriptors).value_or(std::vector<std::string>())) {
      // The link's own mode says how the file is open.
      const std::string link = fmt::format("{}/{}", descriptors, name);
      struct stat mode{};
      const auto file =
          ::lstat(link.c_str(), &mode) == 0 && (mode.st_mode & S_IWUSR) != 0 ? status_here(link) : std::nullopt;
      if (!file || !S_ISREG(file->st_mode) || !has_changed_since(*file, writer_.since)) continue;
      std::error_code code;
      const std::string parent = fs::read_symlink(link, code).parent_path();
      const std::string folder = fmt::format("/proc/{}/root{}", pid, parent);
      if (file->st_nlink > 0 && is_in_own_folder(folder)) continue;
      if (seen_.insert(file->st_ino).second) open_ += use_of(*file);
      add_start(folder);
      if (writer_.known_folders.size() < kMaxKnownFolders) writer_.known_folders.insert(parent);
    }
  }

  void add_closed_files() {
    for (std::int64_t entries = 0; !folders_.empty() && entries < kMaxEntries; folders_.pop_front()) {
      std::error_code code;
      for (fs::directory_iterator each(folders_.front(), code); !code && each != end(each) && ++entries < kMaxEntries;
           each.increment(code)) {
        const auto status = status_here(each->path(), AT_SYMLINK_NOFOLLOW);
        if (!status || !seen_.insert(status->st_ino).second) continue;
        if (S_ISDIR(status->st_mode)) folders_.push_back(each->path());
        const bool is_its = writer_.written || accounts_.contains(status->st_uid);
        if (is_its && has_changed_since(*status, writer_.since)) closed_ += use_of(*status);
      }
    }
  }

  WritingJob& writer_;
  dev_t device_;
  std::set<ino_t> own_;
  std::set<ino_t> seen_;
  std::set<uid_t> accounts_;
  std::deque<fs::path> folders_;
  DiskUse open_;
  DiskUse closed_;
};

}  // namespace

DiskUse measure_stray_writes(WritingJob& writer, dev_t device) {
  return StrayWriteSearch(writer, device).run();
}

}  // namespace inspan::agent
