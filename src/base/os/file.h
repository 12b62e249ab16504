// Operations on files and descriptors, with errors that name the path and the cause.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::os {

// An owned file descriptor, which is closed on destruction.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd() { close(); }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }
  void close();

 private:
  int fd_ = -1;
};

// Returns the error "cannot VERB OBJECT: CAUSE" for the current errno. A missing file is `not_found`, and a full disk
// is `no_space`.
tl::unexpected<Error> system_failure(std::string_view verb, std::string_view object);

// Opens a file, always with O_CLOEXEC. A new file is private to its owner.
Result<Fd> open_file(const std::string& path, int flags);

// In these functions, `name` is what an error message calls the file.
Result<std::string> read_all(const Fd& file, std::string_view name, Bytes limit);
Result<std::string> read_file(const std::string& path, Bytes limit = kMegabyte * 64);
Result<std::string> read_at(const Fd& file, std::string_view name, std::int64_t offset, std::size_t max_bytes);
Result<> write_all(int fd, std::string_view name, std::string_view bytes);
Result<> write_at(const Fd& file, std::string_view name, std::int64_t offset, std::string_view bytes);
Result<std::int64_t> file_size(const std::string& path);
Result<Time> modified_at(const std::string& path);
bool exists(const std::string& path);

// The worst event that a write must survive.
enum class Durability : std::uint8_t { process_crash, power_loss };

// Replaces a file atomically, so that readers see the old contents or the new, and never a mixture.
Result<> replace_file(const std::string& path, std::string_view bytes, Durability survives = Durability::power_loss);

// Flushes a file's contents, or a folder's list of names, to the disk.
Result<> sync_path(const std::string& path);

// Creates a folder and its parents. The folder itself is private to its owner.
Result<> make_folder(const std::string& path);
Result<std::vector<std::string>> list_folder(const std::string& path);  // Returns the names, sorted.
Result<> remove_tree(const std::string& path);
std::string parent_of(const std::string& path);
std::string absolute(const std::string& path);

Result<Bytes> free_space(const std::string& path);

}  // namespace inspan::os
