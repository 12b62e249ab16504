#include "agent/supervisor/files/packing.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/os/disk_size.h"
#include "base/os/system.h"
#include "core/policy/disk_space.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

// Nearly all files are packed within this time, and then cost the server no report of their own.
constexpr Duration kSlowPackingThreshold = 200ms;

// The agent notices within a second or two that a disk is low, and then reclaims what space it can.
constexpr Duration kFreeSpaceTimeout = 8s;

// Waits until `wanted` fits beside a reserve, because the copy of the files must not take the space that the node's
// other jobs need.
Result<> wait_for_free_space(const std::string& folder, Bytes wanted, const std::function<void()>& on_wait) {
  Bytes most_free;
  for (auto deadline = os::Steady::now() + kFreeSpaceTimeout;; std::this_thread::sleep_for(100ms)) {
    INSPAN_TRY(disk, os::disk_size(folder));
    const Bytes reserve = std::max(min_free_space(disk.total), bundle::kDiskReserve);
    if (wanted + reserve <= disk.free) return {};
    if (disk.free > std::exchange(most_free, std::max(most_free, disk.free)) + kMegabyte)
      deadline = os::Steady::now() + kFreeSpaceTimeout;
    if (os::Steady::now() >= deadline) {
      return fail(ErrorKind::no_space,
                  "there is no room for a second copy of them beside the {} that is kept for other jobs",
                  to_text(reserve));
    }
    on_wait();
  }
}

}  // namespace

std::function<void()> once_slow(std::function<void()> on_slow) {
  return [on_slow = std::move(on_slow), began = os::Steady::now()] {
    if (os::Steady::now() - began >= kSlowPackingThreshold) on_slow();
  };
}

bundle::Store store_for_packing(const std::string& folder, std::function<void()> on_wait) {
  return bundle::Store(folder).with_quota(
      {.admit = [parent = os::parent_of(folder), on_wait = std::move(on_wait)](Bytes wanted) {
        return wait_for_free_space(parent, wanted, on_wait);
      }});
}

bundle::Builder::Cuts cuts_for(const attempt::Job& job) {
  return job.checkpoint ? bundle::Builder::Cuts::by_content : bundle::Builder::Cuts::fixed;
}

bundle::Scratch scratch_of(const attempt::Job& job, const Progress& progress, const std::string& temp_folder) {
  // A dev environment's folder must come back as it was.
  if (job.keeps_folder) return {};
  bundle::Scratch scratch{.since = progress.started_at.value_or(Time())};
  if (job.container || job.in_pod) {
    scratch.folders = {"/"};
    scratch.exceptions = {"/proc", "/sys"};
    for (const Volume& volume : job.container ? job.container->volumes : std::vector<Volume>())
      scratch.exceptions.push_back(volume.path);
    return scratch;
  }
  scratch.folders = {"/dev/shm"};
  if (!temp_folder.empty()) scratch.folders.push_back(temp_folder);
  if (job.is_work_folder(progress.folder)) scratch.folders.push_back(progress.folder);
  return scratch;
}

}  // namespace inspan::supervisor
