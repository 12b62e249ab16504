#include "protocol/bundle/snapshots/file_formats.h"

#include <endian.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "base/json/codec.h"
#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::bundle {
namespace {

bool has_any_ending(std::string_view path, const auto& endings) {
  return std::ranges::any_of(endings, [&](const char* ending) { return path.ends_with(ending); });
}

bool is_tensorboard_log(std::string_view path) {
  return base_name(path).starts_with("events.out.tfevents");
}

// Returns an empty string if the file cannot be read. It is opened without blocking, since it may have become a FIFO.
std::string part_of_file(const std::string& path, std::int64_t offset, std::int64_t length) {
  return os::open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY)
      .and_then([&](const os::Fd& file) { return os::read_at(file, path, offset, length); })
      .value_or("");
}

std::string end_of_file(const std::string& path, Bytes size, Bytes most) {
  const Bytes length = std::min(size, most);
  return part_of_file(path, (size - length).value, length.value);
}

// A zip file ends with a record of 22 bytes and a comment, and is written from front to back.
bool is_truncated_zip(const std::string& path, Bytes size) {
  constexpr Bytes kLongestEnd{22 + 65535};
  return part_of_file(path, 0, 4) == "PK\3\4" &&
         end_of_file(path, size, kLongestEnd).find("PK\5\6") == std::string::npos;
}

// The file begins with the length of its header. The header is JSON, and says where each tensor ends.
bool is_truncated_safetensors(const std::string& path, Bytes size) {
  constexpr std::uint64_t kLongestHeader = 100'000'000;  // The format's own limit.
  std::uint64_t length = 0;
  const std::string start = part_of_file(path, 0, sizeof length + 1);
  if (start.size() <= sizeof length) return false;
  std::memcpy(&length, start.data(), sizeof length);
  length = le64toh(length);
  if (length > kLongestHeader || start.back() != '{') return false;
  const std::int64_t data_size = size.value - static_cast<std::int64_t>(sizeof length + length);
  if (data_size < 0) return true;
  const auto tensors =
      json::decode<SafetensorsHeader>(part_of_file(path, sizeof length, static_cast<std::int64_t>(length)));
  return tensors && std::ranges::any_of(*tensors, [&](const auto& tensor) {
           return !tensor.second.data_offsets.empty() && tensor.second.data_offsets.back() > data_size;
         });
}

}  // namespace

bool has_name_of_log(std::string_view path) {
  return is_tensorboard_log(path) || has_name_of_records(path) || has_any_ending(path, std::array{".log", ".out"});
}

bool has_name_of_records(std::string_view path) {
  return has_any_ending(path, std::array{".csv", ".tsv", ".jsonl"});
}

std::optional<Bytes> finished_part_of_log(const std::string& path, Bytes size) {
  if (is_tensorboard_log(path)) return size;
  const std::string end = end_of_file(path, size, kMegabyte);
  const std::size_t last_break = end.rfind('\n');
  if (last_break == std::string::npos) return std::nullopt;
  return size - std::min(size, kMegabyte) + Bytes{static_cast<std::int64_t>(last_break + 1)};
}

bool is_truncated(const std::string& path, Bytes size) {
  if (path.ends_with(".safetensors")) return is_truncated_safetensors(path, size);
  // Other formats embed zip files, and may begin with one.
  constexpr std::array kZipEndings{".pt", ".pth", ".pth.tar", ".ckpt", ".bin", ".keras", ".npz", ".zip"};
  return has_any_ending(path, kZipEndings) && is_truncated_zip(path, size);
}

}  // namespace inspan::bundle
