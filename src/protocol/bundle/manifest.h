// The entries of a bundle's manifest, and the checks that keep them inside their folder and within their limits.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan::bundle {

inline constexpr Bytes kChunkSize = kMegabyte * 4;
inline constexpr std::size_t kHashLength = 64;
inline constexpr std::int64_t kMaxEntries = 250'000;
inline constexpr std::size_t kMaxPathLength = 4095;
inline constexpr std::size_t kMaxFileNameLength = 255;
inline constexpr std::size_t kMaxPathDepth = 256;

// A snapshot has all its entries in one folder, whose name is this text and its run's id. So no other run and no
// outputs can have the same bundle, which the server would delete from under them.
inline constexpr const char* kSnapshotPrefix = "inspan-snapshot-";

enum class Kind : char { folder = 'd', file = 'f', link = 'l' };

// One file, folder or symbolic link in a bundle.
struct Entry {
  Kind kind = Kind::file;
  int mode = 0;                     // The permission bits only.
  std::int64_t time = 0;            // The mtime in nanoseconds since 1970, or 0 if unknown.
  Bytes size;                       // Zero except for a file.
  std::string path;                 // Relative to the bundle's top.
  std::string target;               // Set only for a link.
  std::vector<std::string> chunks;  // The chunks' hashes.
  // The chunks' sizes, if the file was cut by its content. Otherwise every chunk but the last is kChunkSize long.
  std::vector<std::uint32_t> chunk_sizes;
  // In a snapshot, the file is only kept for a job that a smaller attempt lacked. This is encoded as the mode bit
  // 01000.
  bool is_adopted = false;

  Bytes size_of_chunk(std::size_t index) const;
  friend bool operator==(const Entry&, const Entry&) = default;
};

// Returns whether the text is a SHA-256 hash in lower-case hex, and therefore safe as a file name.
bool is_hash(std::string_view text);

// An encoded entry has six fields, each ended by a zero byte: kind, mode in octal, time, size, path, and the link's
// target or the joined hashes. A file that was cut by its content has the kind `v`, and each of its hashes is followed
// by the chunk's size in six hex digits. `take_entry` removes one entry from the front of `bytes`.
std::string encode(const Entry& entry);
Result<Entry> take_entry(std::string_view& bytes);

// The order of a manifest: by name, with a folder's contents straight after it.
struct PathOrder {
  bool operator()(std::string_view a, std::string_view b) const;
};

// Returns whether the path is `top` itself or is inside it.
bool is_at_or_within(std::string_view path, std::string_view top);

std::string_view folder_of(std::string_view path);  // Returns an empty path for an entry at the top.
std::string_view base_name(std::string_view path);
std::string path_in(std::string_view folder, std::string_view name);

// Returns the path with its prefix `from` replaced by `to`. `from` must be the path itself or a folder above it. Either
// may be empty, for the top.
std::string rebase_path(std::string_view path, std::string_view from, std::string_view to);

// Returns where a job's path goes among its outputs, which is the path without a leading /, ~/ or ../. The result is
// empty for the top.
std::string output_name(const std::string& path);

// Returns a path for a message: quoted, safe to print, and cut if it is long.
std::string in_quotes(std::string_view path);

// Guards against path traversal. It accepts entries only in order, and each only inside a folder that came before it,
// so that no path can pass through a link.
class EntryValidator {
 public:
  Result<> add(const Entry& entry);

 private:
  std::string last_;
  bool last_is_folder_ = false;
};

// Counts entries and their bytes against limits that several bundles may share.
class SizeTally {
 public:
  static SizeTally of_uploads(Bytes limit) { return {"the files and repos", "files.max_upload", limit}; }
  static SizeTally of_outputs(Bytes limit) { return {"the outputs", "files.max_outputs", limit}; }
  static SizeTally of_snapshot(Bytes limit) { return {"the checkpoint and outputs", "files.max_outputs", limit}; }

  Result<> add(const Entry& entry);
  Bytes size() const { return size_; }

 private:
  SizeTally(const char* what, const char* setting, Bytes limit) : what_(what), setting_(setting), limit_(limit) {}

  const char* what_;
  const char* setting_;
  Bytes limit_;
  Bytes size_;
  std::int64_t entries_ = 0;
};

// A consumer of a bundle's entries. They arrive in order, and each file is followed by its chunks.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual Result<> add(const Entry& entry) = 0;
  virtual Result<> add_content(std::string_view chunk) = 0;
};

}  // namespace inspan::bundle
