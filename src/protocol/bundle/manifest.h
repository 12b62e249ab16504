// What a bundle holds, and the rules that keep it inside its folder and its limits.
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
inline constexpr std::int64_t kMostEntries = 250'000;
inline constexpr std::size_t kLongestPath = 4095;
inline constexpr std::size_t kLongestName = 255;
inline constexpr std::size_t kDeepest = 256;

enum class Kind : char { folder = 'd', file = 'f', link = 'l' };

struct Entry {
  Kind kind = Kind::file;
  int mode = 0;                     // permissions only
  std::int64_t time = 0;            // nanoseconds since 1970; 0 is unknown
  Bytes size;                       // of a file
  std::string path;                 // relative
  std::string target;               // of a link
  std::vector<std::string> chunks;  // hashes; every chunk but the last is kChunkSize long

  Bytes size_of_chunk(std::size_t index) const;
  friend bool operator==(const Entry&, const Entry&) = default;
};

// SHA-256 in lower-case hex, and so safe as a file name.
bool is_hash(std::string_view text);

// Six fields, each ended by a zero byte: kind, mode in octal, time, size, path, and the target or the joined hashes.
std::string encode(const Entry& entry);
Result<Entry> take_entry(std::string_view& bytes);

// The order of a manifest: by name, with a folder's contents straight after it.
struct PathOrder {
  bool operator()(std::string_view a, std::string_view b) const;
};

std::string_view folder_of(std::string_view path);  // empty at the top
std::string_view last_name(std::string_view path);
std::string path_in(std::string_view folder, std::string_view name);

// With `from`, which is the path or a folder above it, replaced by `to`. Either may be empty, for the top.
std::string moved(std::string_view path, std::string_view from, std::string_view to);

// Where a job's path goes among its outputs: without a leading /, ~/ or ../. Empty for the top.
std::string output_name(const std::string& path);

// For messages.
std::string in_quotes(std::string_view path);

// Accepts entries only in order and each inside a folder that came before it, so none can pass through a link.
class Shape {
 public:
  Result<> add(const Entry& entry);

 private:
  std::string last_;
  bool last_is_folder_ = false;
};

// Counts entries against a limit that several bundles may share.
class Tally {
 public:
  static Tally of_uploads(Bytes limit) { return {"the files and repos", "files.max_upload", limit}; }
  static Tally of_outputs(Bytes limit) { return {"the outputs", "files.max_outputs", limit}; }

  Result<> add(const Entry& entry);
  Bytes size() const { return size_; }

 private:
  Tally(const char* what, const char* setting, Bytes limit) : what_(what), setting_(setting), limit_(limit) {}

  const char* what_;
  const char* setting_;
  Bytes limit_;
  Bytes size_;
  std::int64_t entries_ = 0;
};

// Takes entries in order, each file followed by its chunks.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual Result<> add(const Entry& entry) = 0;
  virtual Result<> add_content(std::string_view chunk) = 0;
};

}  // namespace inspan::bundle
