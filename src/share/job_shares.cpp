#include "share/job_shares.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "share/driver.h"

namespace inspan::share {
namespace {

int open_own_folder() {
  Dl_info own{};
  if (::dladdr(reinterpret_cast<void*>(&open_own_folder), &own) == 0) return -1;
  const char* const slash = std::strrchr(own.dli_fname, '/');
  char* const path = slash == nullptr ? nullptr : ::strndup(own.dli_fname, slash - own.dli_fname);
  const int folder = path == nullptr ? -1 : ::open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  std::free(path);
  return folder;
}

}  // namespace

JobShares::JobShares()
    : folder_(open_own_folder()), account_fd_(::openat(folder_, kAccountFileName, O_RDWR | O_CLOEXEC)) {
  Header header;
  if (::pread(account_fd_, &header, sizeof header, 0) != sizeof header) return;
  if (header.shares < 1 || header.shares > kMaxShares) return;
  mapped_ = ::mmap(nullptr, account_offset(header.shares), PROT_READ | PROT_WRITE, MAP_SHARED, account_fd_, 0);
  if (mapped_ != MAP_FAILED) shares_ = static_cast<int>(header.shares);
}

// The child's mapping, like its descriptor, would keep the parent's lock on its slot after the parent's death.
void JobShares::close_after_fork() {
  if (shares_ > 0) ::munmap(mapped_, account_offset(shares_));
  ::close(account_fd_);
  ::close(folder_);
}

int JobShares::share_named(const char* uuid) const {
  for (int share = 0; share < shares_; ++share) {
    if (std::strncmp(account(share).uuid.data(), uuid, account(share).uuid.size()) == 0) return share;
  }
  return kNoShare;
}

int JobShares::share_of(cuda::Device device) {
  if (device < 0 || device >= kMaxShares) return kNoShare;
  if (const int known = by_device_[device]; known != 0) return known - 2;
  cuda::Uuid uuid{};
  if (!ok(real::cuDeviceGetUuid_v2(&uuid, device))) return kNoShare;
  return (by_device_[device] = share_named(cuda::uuid_text(uuid).data()) + 2) - 2;
}

int JobShares::share_at(const cuda::Location& location) {
  return location.place == cuda::LocationType::device ? share_of(location.id) : kNoShare;
}

int JobShares::current_share() {
  cuda::Device device = 0;
  return ok(real::cuCtxGetDevice(&device)) ? share_of(device) : kNoShare;
}

int JobShares::connect_to_agent() const {
  // The socket is named through the folder's descriptor, since the folder's path may be too long for a socket address.
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder_, kSocketName);
  const int fd = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return fd;
  ::close(fd);
  return -1;
}

}  // namespace inspan::share
