#include "protocol/bundle/file_listing.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/os/file.h"
#include "base/text/text.h"

namespace inspan::bundle {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxNotices = 5;

std::int64_t nanoseconds_of(const timespec& time) {
  constexpr std::int64_t kLatest = 9'000'000'000;
  return std::clamp<std::int64_t>(time.tv_sec, 0, kLatest) * 1'000'000'000 + time.tv_nsec;
}

std::int64_t time_of(const struct stat& status) {
  return nanoseconds_of(status.st_mtim);
}

Error unreadable(const std::string& source) {
  const int code = errno;
  const std::string shown = in_quotes(source);
  errno = code;
  return os::system_failure("read", shown).value();
}

}  // namespace

Time time_at(std::int64_t nanoseconds) {
  return Time(std::chrono::floor<Duration>(std::chrono::nanoseconds(nanoseconds)));
}

bool is_same_file(const struct stat& status, const Entry& entry) {
  return S_ISREG(status.st_mode) && status.st_size == entry.size.value && time_of(status) == entry.time;
}

Result<> stream_content(const os::Fd& file, const Entry& entry, const std::string& source, Sink& sink) {
  std::string chunk;
  for (std::size_t index = 0; entry.size_of_chunk(index) > Bytes(); ++index) {
    chunk.resize(entry.size_of_chunk(index).value);
    for (std::size_t filled = 0; filled < chunk.size();) {
      const ssize_t count = TEMP_FAILURE_RETRY(::read(file.get(), &chunk[filled], chunk.size() - filled));
      if (count < 0) return fail(unreadable(source));
      if (count == 0) return filled == 0 ? Result<>() : sink.add_content(chunk.substr(0, filled));
      filled += count;
    }
    INSPAN_CHECK(sink.add_content(chunk));
  }
  return {};
}

void FileListing::notice(std::string text) {
  if (notices_.size() < kMaxNotices) return notices_.push_back(std::move(text));
  ++more_notices_;
}

std::vector<std::string> FileListing::notices() const {
  std::vector<std::string> all = notices_;
  if (more_notices_ > 0) all.push_back(fmt::format("left out {} too", counted(more_notices_, "other path")));
  return all;
}

void FileListing::lose(std::string text) {
  constexpr std::size_t kMaxLosses = 10;
  if (unreadable_ != Unreadable::lost) return notice(std::move(text));
  if (losses_.size() < kMaxLosses) return losses_.push_back(std::move(text));
  ++more_losses_;
}

std::vector<std::string> FileListing::losses() const {
  std::vector<std::string> all = losses_;
  if (more_losses_ > 0) all.push_back(fmt::format("and {}", counted(more_losses_, "other path")));
  return all;
}

Result<bool> FileListing::fits(const Entry& entry) {
  const Result<> added = tally_.add(entry);
  if (added || unreadable_ != Unreadable::lost) return added.map([] { return true; });
  lose(std::exchange(is_full_, true) ? in_quotes(entry.path) + " does not fit either" : added.error().message);
  return false;
}

Result<> FileListing::cannot_read(const Error& error) {
  if (unreadable_ == Unreadable::fails) return fail(ErrorKind::invalid, "{}", error.message);
  lose(error.message);
  return {};
}

bool FileListing::has_folder(const std::string& name) const {
  const auto found = found_.find(name);
  return found != found_.end() && found->second.entry.kind == Kind::folder;
}

Result<bool> FileListing::insert_folders_above(const std::string& name) {
  const std::string folder(folder_of(name));
  if (folder.empty()) return true;
  if (found_.contains(folder)) return has_folder(folder);
  INSPAN_TRY(possible, insert_folders_above(folder));
  if (!possible) return false;
  const Entry entry{.kind = Kind::folder, .mode = 0755, .path = folder};
  if (Result<bool> room = fits(entry); room != true) return room;
  found_[folder].entry = entry;
  return true;
}

// Adds one entry. Returns whether it is a folder whose contents should be added under that name.
Result<bool> FileListing::insert(const std::string& source, const std::string& name, const struct stat& status) {
  if (on_found_) INSPAN_CHECK(on_found_());
  Entry entry{.mode = static_cast<int>(status.st_mode & 0777), .time = time_of(status), .path = name};
  if (S_ISDIR(status.st_mode)) {
    entry.kind = Kind::folder;
    if (name.empty() || has_folder(name)) return true;
  } else if (S_ISREG(status.st_mode)) {
    entry.size = {status.st_size};
  } else if (S_ISLNK(status.st_mode)) {
    std::error_code code;
    entry.kind = Kind::link;
    entry.target = fs::read_symlink(source, code);
    errno = code.value();
    if (code) return cannot_read(unreadable(source)).map([] { return false; });
  } else {
    notice(fmt::format("left out {}, which is not a file, a folder or a link", in_quotes(source)));
    return false;
  }
  if (std::cmp_greater_equal(std::ranges::count(name, '/'), kMaxPathDepth) || name.size() > kMaxPathLength) {
    errno = ENAMETOOLONG;
    return cannot_read(unreadable(source)).map([] { return false; });
  }
  const auto earlier = found_.find(name);
  if (earlier != found_.end() && earlier->second.device == status.st_dev && earlier->second.inode == status.st_ino) {
    return false;
  }
  INSPAN_TRY(has_place, insert_folders_above(name));
  if (!has_place || earlier != found_.end() || name.empty()) {
    const std::string text = fmt::format("left out {}, since something else has its place", in_quotes(source));
    // A link that is named by itself, and is also inside a named folder, is merely listed twice, so nothing is lost.
    const bool is_other =
        earlier != found_.end() && earlier->second.entry.kind != Kind::link && entry.kind != Kind::link;
    is_other ? lose(text) : notice(text);
    return false;
  }
  if (Result<bool> room = fits(entry); room != true) return room;
  if (entry.kind == Kind::file) ++files_;
  found_.emplace(name, FoundEntry{std::move(entry), source, status.st_dev, status.st_ino,
                                  time_at(nanoseconds_of(status.st_ctim))});
  return S_ISDIR(status.st_mode);
}

Result<> FileListing::walk(const std::string& source, const std::string& name, const struct stat& status) {
  INSPAN_TRY(enters, insert(source, name, status));
  if (!enters) return {};
  std::error_code code;
  for (fs::directory_iterator item(source, code); !code && item != fs::directory_iterator(); item.increment(code)) {
    const std::string& path = item->path().native();
    struct stat inner{};
    if (::lstat(path.c_str(), &inner) == 0) {
      INSPAN_TRY(left_out, leaves_out_ ? leaves_out_(path, S_ISDIR(inner.st_mode)) : false);
      if (!left_out) INSPAN_CHECK(walk(path, path_in(name, base_name(path)), inner));
    } else if (errno != ENOENT) {
      INSPAN_CHECK(cannot_read(unreadable(path)));
    }
  }
  errno = code.value();
  return code ? cannot_read(unreadable(source)) : Result<>();
}

Result<> FileListing::add_tree(const std::string& source, const std::string& name) {
  struct stat status{};
  if (::stat(source.c_str(), &status) != 0) return cannot_read(unreadable(source));
  return walk(source, name, status);
}

Result<> FileListing::add_one(const std::string& source, const std::string& name) {
  struct stat status{};
  if (::lstat(source.c_str(), &status) == 0) return insert(source, name, status).map([](bool /*unused*/) {});
  return errno == ENOENT || errno == ENOTDIR ? Result<>() : cannot_read(unreadable(source));
}

Result<> FileListing::stream_file(const FoundEntry& found, Sink& sink) {
  // The file is opened without blocking, since it may have become a FIFO since it was listed.
  const os::Fd file(::open(found.source.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) return cannot_read(unreadable(found.source));
  if (!S_ISREG(status.st_mode)) {
    return cannot_read({ErrorKind::failed, in_quotes(found.source) + " is no longer a file"});
  }
  Entry entry = found.entry;
  entry.size = {status.st_size};
  entry.time = time_of(status);
  INSPAN_CHECK(sink.add(entry));
  INSPAN_CHECK(stream_content(file, entry, found.source, sink));
  if (::fstat(file.get(), &status) == 0 && !is_same_file(status, entry))
    notice(fmt::format("{} changed while it was read, so its copy may be torn", in_quotes(found.source)));
  return {};
}

Result<> FileListing::stream_to(Sink& sink) {
  for (const auto& [name, found] : found_) {
    INSPAN_CHECK(found.entry.kind == Kind::file ? stream_file(found, sink) : sink.add(found.entry));
  }
  return {};
}

}  // namespace inspan::bundle
