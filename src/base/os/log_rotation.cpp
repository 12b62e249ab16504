#include "base/os/log_rotation.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <string>
#include <system_error>
#include <tuple>

#include "base/os/file.h"

namespace inspan::log {
namespace {

constexpr Bytes kMaxSize = kMegabyte * 4;
constexpr const char* kStandardError = "/proc/self/fd/2";

bool is_large(struct stat& status) {
  return ::fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > kMaxSize.value;
}

}  // namespace

void rotate_if_large() {
  static std::mutex mutex;
  struct stat status{};
  if (!is_large(status) || (::fcntl(STDERR_FILENO, F_GETFL) & O_APPEND) == 0) return;
  std::error_code code;
  const std::filesystem::path path = std::filesystem::read_symlink(kStandardError, code);
  if (path.filename() != "server.log" && path.filename() != "agent.log") return;

  const std::unique_lock own_threads(mutex, std::try_to_lock);
  const Result<os::Fd> file = os::open_file(kStandardError, O_RDWR);
  struct flock other_processes{};
  other_processes.l_type = F_WRLCK;
  if (!own_threads || !file || ::fcntl(file->get(), F_OFD_SETLK, &other_processes) != 0 || !is_large(status)) return;
  const Result<std::string> tail = os::read_at(*file, path.string(), status.st_size - kMaxSize.value, kMaxSize.value);
  // The file is truncated first, so that a full disk has room for the copy.
  if (!tail || ::ftruncate(file->get(), 0) != 0) return;
  std::ignore = os::replace_file(path.string() + ".1", *tail, os::Durability::process_crash);
}

}  // namespace inspan::log
