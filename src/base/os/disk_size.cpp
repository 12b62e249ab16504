#include "base/os/disk_size.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <cstdint>
#include <filesystem>
#include <system_error>

#include "base/os/file.h"

namespace inspan::os {
namespace {

dev_t device_of(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
}

}  // namespace

std::string nearest_existing(const std::string& path) {
  std::string found = absolute(path);
  while (!exists(found) && found != parent_of(found)) found = parent_of(found);
  return found;
}

Result<DiskSize> disk_size(const std::string& path) {
  struct statvfs disk{};
  if (::statvfs(nearest_existing(path).c_str(), &disk) != 0) return system_failure("measure", path);
  return DiskSize{{static_cast<std::int64_t>(disk.f_blocks * disk.f_frsize)},
                  {static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize)}};
}

std::string mount_point_of(const std::string& path) {
  std::error_code code;
  std::string top = std::filesystem::canonical(nearest_existing(path), code);
  if (code) return path;
  while (top != "/" && device_of(parent_of(top)) == device_of(top)) top = parent_of(top);
  return top;
}

}  // namespace inspan::os
