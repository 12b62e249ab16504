#include "protocol/bundle/unpacker.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "base/os/system.h"

namespace inspan::bundle {
namespace {

// Sets a file's mtime. Errors are ignored, since some file systems keep no times.
void set_time(int folder, const std::string& name, std::int64_t time) {
  constexpr std::int64_t kSecond = 1'000'000'000;
  if (time <= 0) return;
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {time / kSecond, time % kSecond}}};
  ::utimensat(folder, name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace

Unpacker::Unpacker(std::string folder, int mask)
    : folder_(std::move(folder)), mask_(mask), temp_name_(".inspan-" + os::random_hex(8)) {}

Unpacker::~Unpacker() {
  if (pending_) ::unlinkat(current_folder(), temp_name_.c_str(), 0);
}

std::string Unpacker::shown(const std::string& path) const {
  return in_quotes(path_in(folder_ == "." ? "" : folder_, path));
}

Result<> Unpacker::open_top() {
  if (!levels_.empty()) return {};
  const std::string name = in_quotes(folder_);
  std::error_code code;
  std::filesystem::create_directories(folder_, code);
  errno = code.value();
  if (code) return os::system_failure("create", name);
  os::Fd top(::open(folder_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!top) return os::system_failure("open", name);
  levels_.push_back({std::move(top)});
  return {};
}

Result<> Unpacker::enter(const Entry& entry) {
  const std::string name(base_name(entry.path));
  const std::string whole = shown(entry.path);
  struct stat status{};
  if (::fstatat(current_folder(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 && !S_ISDIR(status.st_mode)) {
    ::unlinkat(current_folder(), name.c_str(), 0);
  }
  const bool made = ::mkdirat(current_folder(), name.c_str(), 0700) == 0;
  if (!made && errno != EEXIST) return os::system_failure("create", whole);
  os::Fd folder(
      ::openat(current_folder(), name.c_str(), (made ? O_RDONLY : O_PATH) | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder || ::fstat(folder.get(), &status) != 0) return os::system_failure("open", whole);
  // The setgid bit is kept, since a shared folder hands its group down through it.
  if (made) ::fchmod(folder.get(), (entry.mode & ~mask_ & 0777) | 0700 | (status.st_mode & S_ISGID));
  levels_.push_back({std::move(folder), entry.path, made ? entry.time : 0});
  return {};
}

void Unpacker::leave_for(std::string_view folder) {
  for (; levels_.back().path != folder; levels_.pop_back()) set_time(current_folder(), ".", levels_.back().time);
}

Result<> Unpacker::publish() {
  if (!pending_) return {};
  // A network file system may report a full disk only when the file is closed.
  if (file_ && ::close(file_.release()) != 0) return os::system_failure("write", pending_shown_);
  set_time(current_folder(), temp_name_, pending_->time);
  const std::string name(base_name(pending_->path));
  if (::renameat(current_folder(), temp_name_.c_str(), current_folder(), name.c_str()) != 0) {
    return os::system_failure("write", pending_shown_);
  }
  pending_.reset();
  return {};
}

Result<> Unpacker::add(const Entry& entry) {
  INSPAN_CHECK(publish());
  INSPAN_CHECK(validator_.add(entry));
  INSPAN_CHECK(open_top());
  leave_for(folder_of(entry.path));
  if (entry.kind == Kind::folder) return enter(entry);
  pending_shown_ = shown(entry.path);
  if (entry.kind == Kind::link) {
    if (::symlinkat(entry.target.c_str(), current_folder(), temp_name_.c_str()) != 0) {
      return os::system_failure("create", pending_shown_);
    }
  } else {
    file_ = os::Fd(::openat(current_folder(), temp_name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file_) return os::system_failure("create", pending_shown_);
    ::fchmod(file_.get(), entry.mode & ~mask_ & 0777);
  }
  pending_ = Entry{.time = entry.time, .path = entry.path};
  return {};
}

Result<> Unpacker::add_content(std::string_view chunk) {
  if (!file_) return fail(ErrorKind::invalid, "content came that fits no file");
  return os::write_all(file_.get(), pending_shown_, chunk);
}

Result<> Unpacker::finish() {
  INSPAN_CHECK(publish());
  INSPAN_CHECK(open_top());
  leave_for("");
  return {};
}

}  // namespace inspan::bundle
