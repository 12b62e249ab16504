#include "protocol/bundle/manifest.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <filesystem>

#include "base/text/text.h"

namespace inspan::bundle {
namespace {

constexpr char kCutByContent = 'v';
constexpr int kAdoptedBit = 01000;
constexpr std::size_t kSizeDigits = 6;

template <class Number>
bool read_number(std::string_view text, Number& number, int base = 10) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, base);
  return error == std::errc() && end == text.end();
}

bool is_within(std::string_view path, std::string_view folder) {
  return folder.empty() || (path.size() > folder.size() && path.starts_with(folder) && path[folder.size()] == '/');
}

Result<> check_path(std::string_view path) {
  if (path.size() > kMaxPathLength) {
    return fail(ErrorKind::too_large, "the path {} is longer than the limit of {} bytes", in_quotes(path),
                kMaxPathLength);
  }
  std::size_t depth = 0;
  for (std::size_t start = 0; start <= path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    const std::string_view name = path.substr(start, end - start);
    if (name.empty() || name == "." || name == ".." || name.find('\0') != std::string_view::npos) {
      return fail(ErrorKind::invalid, "the path {} does not stay inside its folder", in_quotes(path));
    }
    if (name.size() > kMaxFileNameLength || ++depth > kMaxPathDepth) {
      return fail(ErrorKind::too_large, "the path {} is past the limit of {} names of {} bytes", in_quotes(path),
                  kMaxPathDepth, kMaxFileNameLength);
    }
    start = end + 1;
  }
  return {};
}

}  // namespace

Bytes Entry::size_of_chunk(std::size_t index) const {
  if (!chunk_sizes.empty()) return {chunk_sizes.at(index)};
  return std::min(kChunkSize, size - kChunkSize * static_cast<std::int64_t>(index));
}

bool is_hash(std::string_view text) {
  return text.size() == kHashLength && std::strspn(std::string(text).c_str(), "0123456789abcdef") == kHashLength;
}

std::string encode(const Entry& entry) {
  const bool has_sizes = !entry.chunk_sizes.empty();
  std::string content = entry.target;
  for (std::size_t index = 0; index < entry.chunks.size(); ++index) {
    content += entry.chunks[index];
    if (has_sizes) content += fmt::format("{:0{}x}", entry.chunk_sizes[index], kSizeDigits);
  }
  return fmt::format(
      "{1}{0}{2:o}{0}{3}{0}{4}{0}{5}{0}{6}{0}", '\0', has_sizes ? kCutByContent : static_cast<char>(entry.kind),
      entry.mode | (entry.is_adopted ? kAdoptedBit : 0), entry.time, entry.size.value, entry.path, content);
}

Result<Entry> take_entry(std::string_view& bytes) {
  const auto malformed = [] { return fail(ErrorKind::invalid, "the list of files is malformed"); };
  std::array<std::string_view, 6> fields;
  for (std::string_view& field : fields) {
    const std::size_t end = bytes.find('\0');
    if (end == std::string_view::npos) return malformed();
    field = bytes.substr(0, end);
    bytes.remove_prefix(end + 1);
  }
  auto [kind, mode, time, size, path, content] = fields;
  const bool has_sizes = kind == std::string_view(&kCutByContent, 1);
  if (kind != "d" && kind != "f" && kind != "l" && !has_sizes) return malformed();
  Entry entry{.kind = has_sizes ? Kind::file : static_cast<Kind>(kind.front()), .path = std::string(path)};
  if (!read_number(mode, entry.mode, 8) || !read_number(time, entry.time) || !read_number(size, entry.size.value) ||
      entry.size < Bytes() || (entry.kind != Kind::file && entry.size != Bytes())) {
    return malformed();
  }
  entry.is_adopted = (entry.mode & kAdoptedBit) != 0;
  entry.mode &= 0777;
  if (entry.kind == Kind::link) {
    if (content.empty() || content.size() > kMaxPathLength) return malformed();
    entry.target = content;
    return entry;
  }
  for (const std::size_t step = kHashLength + (has_sizes ? kSizeDigits : 0); !content.empty();
       content.remove_prefix(step)) {
    if (content.size() < step || !is_hash(entry.chunks.emplace_back(content.substr(0, kHashLength))))
      return malformed();
    if (!has_sizes) continue;
    std::uint32_t& chunk_size = entry.chunk_sizes.emplace_back();
    if (!read_number(content.substr(kHashLength, kSizeDigits), chunk_size, 16) || chunk_size == 0 ||
        chunk_size > kChunkSize.value)
      return malformed();
  }
  return entry;
}

bool PathOrder::operator()(std::string_view a, std::string_view b) const {
  const auto [in_a, in_b] = std::mismatch(a.begin(), a.end(), b.begin(), b.end());
  if (in_a == a.end() || in_b == b.end()) return a.size() < b.size();
  const auto rank = [](char letter) { return letter == '/' ? -1 : static_cast<unsigned char>(letter); };
  return rank(*in_a) < rank(*in_b);
}

bool is_at_or_within(std::string_view path, std::string_view top) {
  return path == top || is_within(path, top);
}

std::string_view folder_of(std::string_view path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? "" : path.substr(0, slash);
}

std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

std::string path_in(std::string_view folder, std::string_view name) {
  std::string path(folder);
  if (!folder.empty() && !name.empty() && !folder.ends_with('/')) path += '/';
  return path.append(name);
}

std::string rebase_path(std::string_view path, std::string_view from, std::string_view to) {
  path.remove_prefix(from.empty() ? 0 : std::min(from.size() + 1, path.size()));
  return path_in(to, path);
}

std::string output_name(const std::string& path) {
  const bool in_home = path == "~" || path.starts_with("~/");
  std::string name;
  for (const auto& part : std::filesystem::path(path.substr(in_home ? 1 : 0)).lexically_normal().relative_path()) {
    if (part != "." && part != "..") name = path_in(name, part.native());
  }
  return name;
}

std::string in_quotes(std::string_view path) {
  constexpr std::size_t kMaxShownLength = 200;
  return fmt::format("'{}{}'", printable(path.substr(0, kMaxShownLength)), path.size() > kMaxShownLength ? "..." : "");
}

Result<> EntryValidator::add(const Entry& entry) {
  INSPAN_CHECK(check_path(entry.path));
  if (!PathOrder()(last_, entry.path)) {
    return fail(ErrorKind::invalid, "the path {} is listed {}", in_quotes(entry.path),
                last_ == entry.path ? "twice" : "out of order");
  }
  const std::string_view folder = folder_of(entry.path);
  if (!is_within(last_, folder) && !(last_is_folder_ && last_ == folder)) {
    return fail(ErrorKind::invalid, "the path {} goes through {}, which is not a folder", in_quotes(entry.path),
                in_quotes(folder));
  }
  last_ = entry.path;
  last_is_folder_ = entry.kind == Kind::folder;
  return {};
}

Result<> SizeTally::add(const Entry& entry) {
  if (++entries_ > kMaxEntries) {
    return fail(ErrorKind::too_large, "{} have more than the limit of {} files, folders and links", what_, kMaxEntries);
  }
  if (entry.size > limit_ - size_) {
    return fail(ErrorKind::too_large, "{} pass the limit of {} (the server's {}) at {}, which is {}", what_,
                to_text(limit_), setting_, in_quotes(entry.path), to_text(entry.size));
  }
  size_ += entry.size;
  return {};
}

}  // namespace inspan::bundle
