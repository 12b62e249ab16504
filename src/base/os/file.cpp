#include "base/os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <system_error>

namespace inspan::os {
namespace fs = std::filesystem;
namespace {

tl::unexpected<Error> failure_of(const std::error_code& code, std::string_view verb, std::string_view object) {
  errno = code.value();
  return system_failure(verb, object);
}

}  // namespace

void Fd::close() {
  if (fd_ >= 0) ::close(release());
}

tl::unexpected<Error> system_failure(std::string_view verb, std::string_view object) {
  const int code = errno;
  ErrorKind kind = ErrorKind::failed;
  if (code == ENOENT) kind = ErrorKind::not_found;
  if (code == ENOSPC || code == EDQUOT) kind = ErrorKind::no_space;
  return fail(kind, "cannot {} {}: {}", verb, object, std::generic_category().message(code));
}

Result<Fd> open_file(const std::string& path, int flags) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file) return system_failure("open", path);
  return file;
}

Result<std::string> read_all(const Fd& file, std::string_view name, Bytes limit) {
  std::string bytes;
  std::array<char, 8192> block{};
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), block.data(), block.size()));
    if (count < 0) return system_failure("read", name);
    if (count == 0) return bytes;
    bytes.append(block.data(), count);
    if (std::ssize(bytes) > limit.value) {
      return fail(ErrorKind::too_large, "{} is larger than the limit of {}", name, to_text(limit));
    }
  }
}

Result<std::string> read_file(const std::string& path, Bytes limit) {
  INSPAN_TRY(file, open_file(path, O_RDONLY));
  return read_all(file, path, limit);
}

Result<std::string> read_at(const Fd& file, std::string_view name, std::int64_t offset, std::size_t max_bytes) {
  if (offset < 0) return failure_of(std::make_error_code(std::errc::invalid_argument), "read", name);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return system_failure("read", name);
  std::string bytes(std::clamp<std::int64_t>(status.st_size - offset, 0, static_cast<std::int64_t>(max_bytes)), '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(::pread(file.get(), bytes.data(), bytes.size(), offset));
  if (count < 0) return system_failure("read", name);
  bytes.resize(count);
  return bytes;
}

Result<> write_all(int fd, std::string_view name, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0) return system_failure("write", name);
    bytes.remove_prefix(count);
  }
  return {};
}

Result<> write_at(const Fd& file, std::string_view name, std::int64_t offset, std::string_view bytes) {
  if (::lseek(file.get(), offset, SEEK_SET) < 0) return system_failure("write", name);
  return write_all(file.get(), name, bytes);
}

Result<std::int64_t> file_size(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return system_failure("read", path);
  return status.st_size;
}

Result<Time> modified_at(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return system_failure("read", path);
  return Time(std::chrono::seconds(status.st_mtime));
}

bool exists(const std::string& path) {
  return ::access(path.c_str(), F_OK) == 0;
}

Result<> replace_file(const std::string& path, std::string_view bytes, Durability survives) {
  const std::string temp_path = path + ".new";
  INSPAN_TRY(file, open_file(temp_path, O_WRONLY | O_CREAT | O_TRUNC));
  INSPAN_CHECK(write_all(file.get(), path, bytes));
  if (survives == Durability::power_loss && ::fdatasync(file.get()) != 0) return system_failure("write", path);
  if (::rename(temp_path.c_str(), path.c_str()) != 0) return system_failure("replace", path);
  return survives == Durability::power_loss ? sync_path(parent_of(path)) : Result<>();
}

Result<> sync_path(const std::string& path) {
  INSPAN_TRY(file, open_file(path, O_RDONLY));
  if (::fsync(file.get()) != 0) return system_failure("flush", path);
  return {};
}

Result<> make_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST) return {};
  if (errno != ENOENT) return system_failure("create", path);
  std::error_code code;
  fs::create_directories(parent_of(path), code);
  if (code) return failure_of(code, "create", path);
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) return system_failure("create", path);
  return {};
}

Result<std::vector<std::string>> list_folder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code code;
  for (fs::directory_iterator entry(path, code); !code && entry != fs::directory_iterator(); entry.increment(code)) {
    names.push_back(entry->path().filename());
  }
  if (code) return failure_of(code, "list", path);
  std::sort(names.begin(), names.end());
  return names;
}

Result<> remove_tree(const std::string& path) {
  std::error_code code;
  fs::remove_all(path, code);
  if (code) return failure_of(code, "remove", path);
  return {};
}

std::string parent_of(const std::string& path) {
  const fs::path parent = fs::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

std::string absolute(const std::string& path) {
  std::error_code code;
  const fs::path whole = fs::absolute(path, code);
  return code ? path : whole.lexically_normal().string();
}

Result<Bytes> free_space(const std::string& path) {
  struct statvfs disk{};
  if (::statvfs(path.c_str(), &disk) != 0) return system_failure("measure", path);
  return Bytes{static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize)};
}

}  // namespace inspan::os
