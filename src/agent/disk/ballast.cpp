#include "agent/disk/ballast.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/os/file.h"
#include "core/policy/disk_policy.h"

namespace inspan::agent {
namespace {

// Each part is more than a job's two pipes and its supervisor hold.
constexpr Bytes kPart = kKilobyte * 256;

void grow(const std::string& path, Bytes size) {
  if (const Result<os::Fd> file = os::open_file(path, O_WRONLY | O_CREAT)) ::fallocate(file->get(), 0, 0, size.value);
}

void shrink(const std::string& path) {
  std::ignore = ::truncate(path.c_str(), std::max<std::int64_t>(os::file_size(path).value_or(0) - kPart.value, 0));
}

}  // namespace

void Ballast::update(const NodeDisk& data_disk, bool is_needed) {
  if (is_busy_ || (!is_needed && (is_whole_ || policy::level_of(data_disk) != policy::DiskLevel::ample))) return;
  is_busy_ = true;
  is_whole_ = !is_needed;
  const Bytes size = std::clamp(data_disk.total_bytes / 128, kPart, kPart * 64);
  disk_.post([path = path_, size, is_needed] { is_needed ? shrink(path) : grow(path, size); },
             [this] { is_busy_ = false; });
}

}  // namespace inspan::agent
