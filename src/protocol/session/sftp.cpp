// The protocol follows draft-ietf-secsh-filexfer-02, with OpenSSH's order of a symlink's arguments and three of
// OpenSSH's extensions.
#include "protocol/session/sftp.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>

#include "base/os/file.h"
#include "base/os/system.h"
#include "protocol/session/wire.h"

namespace inspan::session {
namespace {

enum class RequestType : std::uint8_t {
  init = 1,
  open = 3,
  close,
  read,
  write,
  lstat,
  fstat,
  setstat,
  fsetstat,
  opendir,
  readdir,
  remove,
  mkdir,
  rmdir,
  realpath,
  stat,
  rename,
  readlink,
  symlink,
  extended = 200
};
enum class ResponseType : std::uint8_t { version = 2, status = 101, handle, data, name, attributes };
enum class StatusCode : std::uint8_t { ok, end, no_such_file, denied, failure, unsupported = 8 };

// These flags say which attributes a packet has (SSH_FILEXFER_ATTR_*).
constexpr std::uint32_t kSize = 1;
constexpr std::uint32_t kOwner = 2;
constexpr std::uint32_t kMode = 4;
constexpr std::uint32_t kTimes = 8;
constexpr std::size_t kMaxSftpPacketBytes = 1 << 18;
constexpr std::size_t kNamesAtOnce = 100;

std::string encode_string(std::string_view bytes) {
  return number(bytes.size()).append(bytes);
}

// Reads the fields of one packet in order. A field past the packet's end reads as zero or empty.
struct PacketReader {
  std::string_view rest;

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(taken.size());
    return taken;
  }
  std::uint32_t read_u32() { return number_in(take(kNumberSize)); }
  std::string string() { return std::string(take(read_u32())); }
  off_t offset() {
    const std::uint64_t high = read_u32();
    return static_cast<off_t>((high << 32) | read_u32());
  }
};

struct Attributes {
  explicit Attributes(PacketReader& packet) : given(packet.read_u32()) {
    if (has(kSize)) size = packet.offset();
    if (has(kOwner)) owner = {packet.read_u32(), packet.read_u32()};
    if (has(kMode)) mode = packet.read_u32() & 07777;
    if (has(kTimes)) times = {{{packet.read_u32(), 0}, {packet.read_u32(), 0}}};
  }

  bool has(std::uint32_t part) const { return (given & part) != 0; }

  bool apply(const std::string& path) const {
    return (!has(kSize) || ::truncate(path.c_str(), size) == 0) && (!has(kMode) || ::chmod(path.c_str(), mode) == 0) &&
           (!has(kTimes) || ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0) == 0) &&
           (!has(kOwner) || ::chown(path.c_str(), owner[0], owner[1]) == 0);
  }

  std::uint32_t given;
  off_t size = 0;
  std::array<std::uint32_t, 2> owner{};
  mode_t mode = 0;
  std::array<timespec, 2> times{};
};

std::string attributes_of(const struct stat& status) {
  return number(kSize | kOwner | kMode | kTimes) + number(status.st_size >> 32) + number(status.st_size) +
         number(status.st_uid) + number(status.st_gid) + number(status.st_mode) + number(status.st_atime) +
         number(status.st_mtime);
}

// Returns a file's line as `ls -l` would print it.
std::string listing_of(const struct stat& status, std::string_view name) {
  std::string mode = S_ISDIR(status.st_mode) ? "drwxrwxrwx" : S_ISLNK(status.st_mode) ? "lrwxrwxrwx" : "-rwxrwxrwx";
  for (int bit = 0; bit < 9; ++bit) {
    if ((status.st_mode & (1 << bit)) == 0) mode[9 - bit] = '-';
  }
  std::tm parts{};
  std::array<char, 32> date{};
  if (::gmtime_r(&status.st_mtime, &parts) != nullptr) std::strftime(date.data(), date.size(), "%b %e %H:%M", &parts);
  return fmt::format("{} {:4} {:<8} {:<8} {:8} {} {}", mode, status.st_nlink, status.st_uid, status.st_gid,
                     status.st_size, date.data(), name);
}

struct Response {
  ResponseType kind = ResponseType::status;
  std::string bytes;
};

Response status(StatusCode code, std::string_view message) {
  return {ResponseType::status, number(static_cast<std::uint32_t>(code)) + encode_string(message) + encode_string("")};
}

// Returns the status response for a system call, taking the cause of a failure from errno.
Response outcome(bool succeeded) {
  if (succeeded) return status(StatusCode::ok, "");
  const StatusCode code = errno == ENOENT || errno == ENOTDIR ? StatusCode::no_such_file
                          : errno == EACCES || errno == EPERM ? StatusCode::denied
                                                              : StatusCode::failure;
  return status(code, std::strerror(errno));
}

Response one_name(const std::filesystem::path& path, const std::error_code& code) {
  errno = code.value();
  return code ? outcome(false)
              : Response{ResponseType::name, number(1) + encode_string(path.native()) + encode_string("") + number(0)};
}

Response real_path(const std::string& path) {
  std::error_code code;
  const auto whole = std::filesystem::weakly_canonical(os::absolute(path.empty() ? "." : path), code);
  return one_name(whole.has_filename() ? whole : whole.parent_path(), code);
}

Response described(int result, const struct stat& found) {
  return result == 0 ? Response{ResponseType::attributes, attributes_of(found)} : outcome(false);
}

Response extension(const std::string& name, PacketReader& packet) {
  const std::string first = packet.string();
  const std::string second = packet.string();
  if (name == "posix-rename@openssh.com") return outcome(::rename(first.c_str(), second.c_str()) == 0);
  if (name == "hardlink@openssh.com") return outcome(::link(first.c_str(), second.c_str()) == 0);
  if (name != "expand-path@openssh.com") return status(StatusCode::unsupported, "not supported");
  const bool in_home = first == "~" || first.starts_with("~/");
  return real_path(in_home ? os::variable("HOME").value_or(".") + first.substr(1) : first);
}

class Server {
 public:
  Response answer(RequestType type, PacketReader& packet) {
    const std::string subject = packet.string();  // A path, a handle or an extension's name.
    const char* path = subject.c_str();
    struct stat found{};
    std::error_code code;
    switch (type) {
      case RequestType::open:
        return open(subject, packet);
      case RequestType::opendir:
        return keep(::open(path, O_RDONLY | O_DIRECTORY));
      case RequestType::stat:
        return described(::stat(path, &found), found);
      case RequestType::lstat:
        return described(::lstat(path, &found), found);
      case RequestType::setstat:
        return outcome(Attributes(packet).apply(subject));
      case RequestType::remove:
        return outcome(::unlink(path) == 0);
      case RequestType::mkdir: {
        const Attributes wanted(packet);
        return outcome(::mkdir(path, wanted.has(kMode) ? wanted.mode : 0777) == 0);
      }
      case RequestType::rmdir:
        return outcome(::rmdir(path) == 0);
      case RequestType::realpath:
        return real_path(subject);
      case RequestType::rename: {
        const std::string to = packet.string();
        return os::exists(to) ? status(StatusCode::failure, "the new name is taken")
                              : outcome(::rename(path, to.c_str()) == 0);
      }
      case RequestType::readlink:
        return one_name(std::filesystem::read_symlink(subject, code), code);
      case RequestType::symlink:
        return outcome(::symlink(path, packet.string().c_str()) == 0);
      case RequestType::extended:
        return extension(subject, packet);
      default:
        return handles_.contains(subject) ? use(type, subject, packet) : status(StatusCode::failure, "no such handle");
    }
  }

 private:
  struct Handle {
    os::Fd file;
    std::shared_ptr<DIR> folder;  // Set once the folder is being listed.
  };

  Response keep(int fd) {
    if (fd < 0) return outcome(false);
    handles_[std::to_string(fd)] = {os::Fd(fd)};
    return {ResponseType::handle, encode_string(std::to_string(fd))};
  }

  Response open(const std::string& path, PacketReader& packet) {
    const std::uint32_t wanted = packet.read_u32();
    const Attributes attributes(packet);
    int flags = std::array{O_RDONLY, O_RDONLY, O_WRONLY, O_RDWR}.at(wanted & 3);
    for (const auto& [bit, flag] : {std::pair{4, O_APPEND}, {8, O_CREAT}, {16, O_TRUNC}, {32, O_EXCL}})
      flags |= (wanted & bit) != 0 ? flag : 0;
    return keep(::open(path.c_str(), flags | O_NOCTTY, attributes.has(kMode) ? attributes.mode : 0666));
  }

  static Response list(Handle& handle) {
    DIR* folder = handle.folder ? handle.folder.get() : ::fdopendir(::dup(handle.file.get()));
    if (folder == nullptr) return outcome(false);
    if (!handle.folder) handle.folder = {folder, ::closedir};
    std::uint32_t count = 0;
    std::string names;
    while (const dirent* entry = count < kNamesAtOnce ? ::readdir(folder) : nullptr) {
      struct stat found{};
      if (::fstatat(handle.file.get(), entry->d_name, &found, AT_SYMLINK_NOFOLLOW) != 0) continue;
      names += encode_string(entry->d_name) + encode_string(listing_of(found, entry->d_name)) + attributes_of(found);
      ++count;
    }
    return count == 0 ? status(StatusCode::end, "") : Response{ResponseType::name, number(count) + names};
  }

  Response use(RequestType type, const std::string& name, PacketReader& packet) {
    Handle& handle = handles_.at(name);
    if (type == RequestType::readdir) return list(handle);
    if (type == RequestType::fsetstat) return outcome(Attributes(packet).apply("/proc/self/fd/" + name));
    if (struct stat found{}; type == RequestType::fstat) return described(::fstat(handle.file.get(), &found), found);
    // A network file system may report a full disk only when the file is closed.
    if (type == RequestType::close) return outcome(::close(handles_.extract(name).mapped().file.release()) == 0);
    const off_t offset = packet.offset();
    if (type == RequestType::write) {
      const Result<> written = os::write_at(handle.file, "the file", offset, packet.take(packet.read_u32()));
      return written ? outcome(true) : status(StatusCode::failure, written.error().message);
    }
    if (type != RequestType::read) return status(StatusCode::unsupported, "not supported");
    const auto bytes =
        os::read_at(handle.file, "the file", offset, std::min<std::size_t>(packet.read_u32(), kMaxSftpPacketBytes / 2));
    if (!bytes) return status(StatusCode::failure, bytes.error().message);
    return bytes->empty() ? status(StatusCode::end, "") : Response{ResponseType::data, encode_string(*bytes)};
  }

  std::map<std::string, Handle> handles_;
};

bool read_exactly(std::string& bytes, std::size_t count) {
  bytes.resize(count);
  for (std::size_t filled = 0; filled < count;) {
    const ssize_t got = TEMP_FAILURE_RETRY(::read(STDIN_FILENO, &bytes[filled], count - filled));
    if (got <= 0) return false;
    filled += got;
  }
  return true;
}

}  // namespace

int serve_sftp() {
  Server server;
  for (std::string bytes; read_exactly(bytes, kNumberSize);) {
    const std::size_t length = number_in(bytes);
    if (length == 0 || length > kMaxSftpPacketBytes + 1024 || !read_exactly(bytes, length)) return 1;
    PacketReader packet{bytes};
    const auto type = static_cast<RequestType>(packet.take(1).front());
    std::string reply;
    if (type == RequestType::init) {
      reply = static_cast<char>(ResponseType::version) + number(3);
      for (const char* name : {"posix-rename@openssh.com", "hardlink@openssh.com", "expand-path@openssh.com"})
        reply += encode_string(name) + encode_string("1");
    } else {
      const std::uint32_t id = packet.read_u32();
      const Response answer = server.answer(type, packet);
      reply = static_cast<char>(answer.kind) + number(id) + answer.bytes;
    }
    if (!os::write_all(STDOUT_FILENO, "an answer", encode_string(reply))) return 1;
  }
  return 0;
}

}  // namespace inspan::session
