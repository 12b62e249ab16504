#include "agent/node/imex.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cerrno>

#include "agent/gpus/kernel_files.h"
#include "base/os/file.h"

namespace inspan::agent {
namespace {

constexpr const char* kDriver = "nvidia-caps-imex-channels";
constexpr const char* kFolder = "/dev/nvidia-caps-imex-channels";
constexpr int kDefaultChannelCount = 2048;

// Returns whether the node is in an IMEX domain. The device alone proves nothing, since every recent driver registers
// it.
bool is_set_up() {
  return os::exists(kFolder) || os::exists("/etc/nvidia-imex/nodes_config.cfg");
}

int channel_count() {
  const auto parameters = gpus::numbers_in("/proc/driver/nvidia/params");
  const auto count = parameters.find("ImexChannelCount:");
  return count == parameters.end() || count->second == 0 ? kDefaultChannelCount : static_cast<int>(count->second);
}

DeviceFile channel_file(int major, int number) {
  return {fmt::format("{}/channel{}", kFolder, number), major, number};
}

// Creates a channel's device file, which the driver leaves to the administrator. The device cgroup, and not the file's
// mode, guards the channel.
Result<> make_file(const DeviceFile& file) {
  if (os::exists(file.path)) return {};
  if (::mkdir(kFolder, 0755) == 0) ::chmod(kFolder, 0755);
  const bool made = ::mknod(file.path.c_str(), S_IFCHR, makedev(file.major, file.minor)) == 0 || errno == EEXIST;
  if (!made || ::chmod(file.path.c_str(), 0666) != 0) return os::system_failure("make the IMEX channel", file.path);
  return {};
}

}  // namespace

std::optional<int> imex_channels() {
  return is_set_up() && gpus::major_number("", kDriver) ? std::optional(channel_count()) : std::nullopt;
}

Result<> grant_imex_channel(const Grant& grant, attempt::Job& job) {
  const std::optional<int> major = is_set_up() ? gpus::major_number("", kDriver) : std::nullopt;
  if (!major) return {};
  cgroups::Limits& limits = job.limits;
  const int count = channel_count();
  if (job.enforcement.devices) limits.other_ranges.push_back({*major, count});
  if (limits.granted_gpu_minors.empty()) return {};

  if (job.enforcement.devices) {
    const DeviceFile channel = channel_file(*major, grant.imex_channel.value_or(0));
    INSPAN_CHECK(make_file(channel));
    limits.granted_files.push_back(channel);
  } else if (job.container) {
    // A host job on this node would use the lowest channel that the administrator has made, so the container gets that.
    int lowest = 0;
    while (lowest < count && !os::exists(channel_file(*major, lowest).path)) ++lowest;
    if (lowest < count) limits.granted_files.push_back(channel_file(*major, lowest));
  }
  return {};
}

}  // namespace inspan::agent
