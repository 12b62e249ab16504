#include "agent/disk/disks.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/os/file.h"
#include "base/os/process.h"
#include "base/os/system.h"

namespace inspan::agent {
namespace {

namespace fs = std::filesystem;

// Runs a program until it ends. The agent ignores SIGCHLD, so the exit code is not available.
void run_to_end(std::vector<std::string> argv) {
  if (const Result<pid_t> pid = os::spawn({.argv = std::move(argv), .descriptors = {-1, -1, -1}})) os::wait_for(*pid);
}

}  // namespace

policy::DiskUse use_of(const struct stat& status) {
  return {Bytes{status.st_blocks * 512}, 1};
}

// The test goes by ctime, since a job can set a file's mtime, as tar does. The ctime can be one tick of the kernel's
// clock behind.
bool has_changed_since(const struct stat& status, Time since) {
  constexpr Duration kTick = std::chrono::milliseconds(20);
  return Time(std::chrono::seconds(status.st_ctim.tv_sec) + Duration(status.st_ctim.tv_nsec / 1'000'000)) + kTick >=
         since;
}

Result<DiskReading> read_disk(const std::string& path) {
  struct stat status{};
  struct statvfs figures{};
  const Time began = os::now();
  if (::stat(path.c_str(), &status) != 0 || ::statvfs(path.c_str(), &figures) != 0)
    return os::system_failure("measure", path);
  // Some network file systems report the largest number for a figure that they do not know.
  const auto bounded = [](std::uint64_t count, std::uint64_t unit) {
    return static_cast<std::int64_t>(std::min(count, (std::uint64_t{1} << 60) / std::max<std::uint64_t>(unit, 1)) *
                                     unit);
  };
  DiskReading reading{.disk = {.path = path,
                               .total_bytes = {bounded(figures.f_blocks, figures.f_frsize)},
                               .free_bytes = {bounded(figures.f_bavail, figures.f_frsize)}},
                      .device = status.st_dev,
                      .is_read_only = (figures.f_flag & ST_RDONLY) != 0,
                      .at = began};
  if (figures.f_files > 0) {
    reading.disk.total_inodes = bounded(figures.f_files, 1);
    reading.disk.free_inodes = bounded(figures.f_favail, 1);
  }
  return reading;
}

Result<> try_writing(const std::string& folder) {
  os::Fd file(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  // NFS does not support O_TMPFILE.
  if (!file) {
    std::string path = folder + "/.probe-XXXXXX";
    file = os::Fd(::mkostemp(path.data(), O_CLOEXEC));
    if (!file) return os::system_failure("write to", folder);
    ::unlink(path.c_str());
  }
  return os::write_all(file.get(), "to " + folder, "probe");
}

TreeUsage measure_tree(const std::string& path, Time since) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return {};
  TreeUsage found{.device = status.st_dev};
  if (!S_ISDIR(status.st_mode)) return found;
  // A list of folders is used in place of a recursive iterator, so that a folder that vanishes or is too deep hides
  // only itself.
  std::vector<fs::path> folders{path};
  while (!folders.empty()) {
    std::error_code code;
    fs::directory_iterator entry(folders.back(), code);
    folders.pop_back();
    for (; !code && entry != fs::directory_iterator(); entry.increment(code)) {
      if (::lstat(entry->path().c_str(), &status) != 0 || status.st_dev != found.device) continue;
      policy::DiskUse own = use_of(status);
      if (S_ISDIR(status.st_mode)) {
        folders.push_back(entry->path());
      } else {
        // Each of a file's hard links counts for an equal part of its size.
        own.bytes = own.bytes / std::max(static_cast<std::int64_t>(status.st_nlink), std::int64_t{1});
      }
      found.use += own;
      if (has_changed_since(status, since)) found.recent += own;
    }
  }
  return found;
}

bool delete_tree(const std::string& path) {
  const auto is_gone = [&] {
    struct stat status{};
    return ::lstat(path.c_str(), &status) != 0 && errno == ENOENT;
  };
  if (!path.starts_with('/') || is_gone()) return true;
  const std::vector<std::string> remove{"rm", "-rf", "--one-file-system", "--", path};
  run_to_end(remove);
  // Only root can delete from a folder that a job has made read-only.
  if (!is_gone() && ::geteuid() != 0) {
    run_to_end({"find", path, "-xdev", "-type", "d", "-exec", "chmod", "u+rwx", "{}", ";"});
    run_to_end(remove);
  }
  return is_gone();
}

}  // namespace inspan::agent
