#include "agent/supervisor/namespaces.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>
#include <vector>

#include "agent/cgroups/mounts.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;
using cgroups::Mount;

constexpr const char* kShm = "/dev/shm";
constexpr const char* kOwnNamespace = "/proc/self/ns/mnt";
constexpr const char* kOwnMounts = "/proc/self/mountinfo";
constexpr Duration kMountPollInterval = 500ms;

std::string identity_of(const Mount& mount) {
  return fmt::format("{} {} {}", mount.device, mount.root, mount.point);
}

std::set<std::string> identities_of(const std::vector<Mount>& mounts) {
  std::set<std::string> identities;
  for (const Mount& mount : mounts) identities.insert(identity_of(mount));
  return identities;
}

// Returns the wanted mount points, each before those below it. Points under /dev are left out, because the job's own
// mounts there must not be covered or taken away.
template <class Test>
std::vector<std::string> points_of(const std::vector<Mount>& mounts, Test is_wanted) {
  std::vector<std::string> points;
  for (const Mount& mount : mounts) {
    if (!(mount.point + "/").starts_with("/dev/") && is_wanted(identity_of(mount))) points.push_back(mount.point);
  }
  std::ranges::sort(points);
  return points;
}

// Copies mounts from the namespace `from` into this process's namespace. The system calls open_tree and move_mount came
// with Linux 5.2, and glibc names their flags only since 2.36.
void copy_mounts(const os::Fd& from, const std::vector<std::string>& points) {
  constexpr unsigned kOpenTreeClone = 1;
  constexpr unsigned kMoveMountFromEmptyPath = 4;
  const os::Fd own(::open(kOwnNamespace, O_RDONLY | O_CLOEXEC));
  for (const std::string& point : points) {
    if (::setns(from.get(), CLONE_NEWNS) != 0) return;
    const os::Fd copy(static_cast<int>(
        ::syscall(SYS_open_tree, AT_FDCWD, point.c_str(), kOpenTreeClone | AT_NO_AUTOMOUNT | AT_SYMLINK_NOFOLLOW)));
    if (::setns(own.get(), CLONE_NEWNS) != 0) return;
    if (copy) ::syscall(SYS_move_mount, copy.get(), "", AT_FDCWD, point.c_str(), kMoveMountFromEmptyPath);
  }
}

void remove_segments() {
  shm_info totals{};
  const int last = ::shmctl(0, SHM_INFO, reinterpret_cast<shmid_ds*>(&totals));
  for (int index = 0; totals.used_ids > 0 && index <= last; ++index) {
    shmid_ds segment{};
    if (const int id = ::shmctl(index, SHM_STAT, &segment); id >= 0) ::shmctl(id, IPC_RMID, nullptr);
  }
}

}  // namespace

void Namespaces::enter(Bytes shm_size) {
  if (::geteuid() != 0) return;
  node_namespace_ = os::Fd(::open(kOwnNamespace, O_RDONLY | O_CLOEXEC));
  os::Fd node_mounts(::open(kOwnMounts, O_RDONLY | O_CLOEXEC));
  // A kernel can lack IPC namespaces, or run out of them while it is slow to free old ones.
  has_own_ipc_ = ::unshare(CLONE_NEWNS | CLONE_NEWIPC) == 0;
  if (!has_own_ipc_ && ::unshare(CLONE_NEWNS) != 0) return;
  node_mounts_ = std::move(node_mounts);
  next_poll_ = os::Steady::now() + kMountPollInterval;
  // From here on the node's mounts reach the job, and the job's do not reach the node.
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) return;
  if (has_own_ipc_) ::mount("mqueue", "/dev/mqueue", "mqueue", MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr);
  const std::string options = fmt::format("mode=1777,size={}", shm_size.value);
  has_own_shm_ = ::mount("shm", kShm, "tmpfs", MS_NOSUID | MS_NODEV, options.c_str()) == 0;
}

void Namespaces::follow_node_mounts() {
  if (!node_mounts_ || os::Steady::now() < next_poll_) return;
  next_poll_ = os::Steady::now() + kMountPollInterval;
  if (copier_ > 0 && ::kill(copier_, 0) == 0) return;
  copier_ = 0;
  pollfd changes{node_mounts_.get(), POLLPRI, 0};
  is_behind_ |= ::poll(&changes, 1, 0) > 0;
  if (!is_behind_ || ::lseek(node_mounts_.get(), 0, SEEK_SET) != 0) return;
  const std::string node_text = os::read_all(node_mounts_, "the node's mounts", kMegabyte * 64).value_or("");
  const std::vector<Mount> of_node = cgroups::visible_mounts(node_text);
  if (std::ranges::any_of(of_node, [](const Mount& mount) { return mount.point == "/" && mount.is_shared; }))
    return node_mounts_.close();

  const std::string own_text = os::read_file(kOwnMounts).value_or("");
  if (node_text.empty() || own_text.empty()) return;
  const std::vector<Mount> own = cgroups::visible_mounts(own_text);
  const std::set<std::string> in_job = identities_of(own);
  std::set<std::string> on_node = identities_of(of_node);
  const std::vector<std::string> added =
      points_of(of_node, [&](const std::string& mount) { return !seen_.contains(mount) && !in_job.contains(mount); });
  const std::vector<std::string> removed =
      points_of(own, [&](const std::string& mount) { return seen_.contains(mount) && !on_node.contains(mount); });
  if (!added.empty() || !removed.empty()) {
    // A child does the work, since a network file system can hang, and since changing namespaces resets the current
    // folder. If the fork fails, the next call tries again.
    copier_ = ::fork();
    if (copier_ < 0) return;
    if (copier_ == 0) {
      for (const std::string& point : removed) ::umount2(point.c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
      copy_mounts(node_namespace_, added);
      ::_exit(0);
    }
  }
  seen_ = std::move(on_node);
  is_behind_ = false;
}

void Namespaces::free_memory() const {
  if (has_own_ipc_) remove_segments();
  // Unmounting waits for the other processors, so it is skipped for the many jobs whose /dev/shm is empty.
  if (struct statvfs shm{}; has_own_shm_ && ::statvfs(kShm, &shm) == 0 && shm.f_bfree != shm.f_blocks)
    ::umount2(kShm, MNT_DETACH);
}

}  // namespace inspan::supervisor
