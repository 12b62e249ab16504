#include "protocol/logs/segments.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "protocol/logs/reader.h"

namespace inspan::logs {
namespace {

constexpr std::size_t kReadSize = 1 << 20;

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), number);
  if (failure != std::errc() || end != text.end() || number < 0) return std::nullopt;
  return number;
}

std::vector<std::int64_t> starts_from_position(const std::vector<std::int64_t>& starts, std::int64_t position) {
  const auto after = std::ranges::upper_bound(starts, position);
  return {after == starts.begin() ? after : after - 1, starts.end()};
}

}  // namespace

std::vector<std::int64_t> past_quota(const std::vector<std::int64_t>& starts, Bytes quota) {
  const std::int64_t half = quota.value / 2;
  std::vector<std::int64_t> past;
  for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
    if (starts[i] >= half && starts.back() - starts[i + 1] >= half) past.push_back(starts[i]);
  }
  return past;
}

std::string Segments::path(std::int64_t start) const {
  return fmt::format("{}/{:016}", folder_, start);
}

std::vector<std::int64_t> Segments::starts() const {
  std::vector<std::int64_t> found;
  for (const std::string& name : os::list_folder(folder_).value_or(std::vector<std::string>())) {
    if (const auto start = whole_number(name)) found.push_back(*start);
  }
  return found;
}

std::vector<std::int64_t> Segments::starts_from(std::int64_t position) const {
  return starts_from_position(starts(), position);
}

std::int64_t Segments::end() const {
  // A segment is empty between its creation and its first write.
  const std::vector<std::int64_t> all = starts();
  for (const std::int64_t start : all | std::views::reverse) {
    if (const std::int64_t size = os::file_size(path(start)).value_or(0); size > 0) return start + size;
  }
  return 0;
}

Result<os::Fd> Segments::open_for_writing(std::int64_t start) const {
  INSPAN_CHECK(os::make_folder(folder_));
  return os::open_file(path(start), O_WRONLY | O_CREAT);
}

Result<std::string> Segments::read(std::int64_t start, std::int64_t position, std::size_t max_bytes) const {
  const auto file = os::open_file(path(start), O_RDONLY);
  if (!file && file.error().kind == ErrorKind::not_found) return "";
  if (!file) return fail(file.error());
  return os::read_at(*file, path(start), position - start, max_bytes);
}

void Segments::trim_to(Bytes quota) const {
  for (const std::int64_t start : past_quota(starts(), quota)) ::unlink(path(start).c_str());
}

void Segments::drop_before(std::int64_t position) const {
  const std::vector<std::int64_t> all = starts();
  for (std::size_t i = 0; i + 1 < all.size() && all[i + 1] <= position; ++i) ::unlink(path(all[i]).c_str());
}

Result<> Writer::append(Source source, std::string_view bytes, Time now) {
  append_frame(unwritten_, {offset_, now, source, bytes});
  offset_ += std::ssize(bytes);
  if (position_ - segment_start_ >= std::clamp(quota_ / 16, kKilobyte * 64, kMegabyte * 16).value) {
    segment_start_ = position_;
    file_.close();
  }
  return retry();
}

Result<> Writer::retry() {
  if (!file_) {
    INSPAN_TRY(file, segments_.open_for_writing(segment_start_));
    file_ = std::move(file);
    if (position_ > quota_.value) segments_.trim_to(quota_);
  }
  INSPAN_CHECK(os::write_at(file_, segments_.folder(), position_ - segment_start_, unwritten_));
  position_ += std::ssize(unwritten_);
  unwritten_.clear();
  return {};
}

std::string to_text(Cursor cursor) {
  return fmt::format("{}.{}", cursor.position, cursor.offset);
}

Result<Cursor> parse_cursor(std::string_view text) {
  const std::size_t dot = text.find('.');
  const auto position = whole_number(text.substr(0, dot));
  const auto offset = dot == std::string_view::npos ? std::nullopt : whole_number(text.substr(dot + 1));
  if (!position || !offset) return fail(ErrorKind::invalid, "cursor: pass the one that the last answer gave");
  return Cursor{*position, *offset};
}

void append_gap(std::string& to, Cursor cursor, std::int64_t resumes_at, Time time, std::string_view why) {
  const std::string note = fmt::format("{}[inspan: {} bytes of output are missing here: {}]\n",
                                       cursor.offset == 0 ? "" : "\n", resumes_at - cursor.offset, why);
  append_frame(to, {cursor.offset, time, Source::gap, note});
}

Result<std::string> read_frames(const ReadableLog& segments, Cursor& cursor, std::string_view why) {
  INSPAN_TRY(starts, segments.segment_starts());
  for (const std::int64_t start : starts_from_position(starts, cursor.position)) {
    cursor.position = std::max(cursor.position, start);
    INSPAN_TRY(bytes, segments.read(start, cursor.position, kReadSize));
    std::string_view rest = bytes;
    std::string gap;  // Only whole segments are dropped, so a gap can only come before the first frame.
    while (const auto frame = take_frame(rest)) {
      if (frame->offset > cursor.offset) append_gap(gap, cursor, frame->offset, frame->time, why);
      cursor.offset = frame->offset + std::ssize(frame->bytes);
    }
    // The frames are returned in the buffer that they were read into, since a second buffer would cost more in page
    // faults than the read.
    bytes.resize(bytes.size() - rest.size());
    cursor.position += std::ssize(bytes);
    if (!bytes.empty()) return std::move(bytes.insert(0, gap));
  }
  return "";
}

Result<Cursor> cursor_near_end(const ReadableLog& segments, Bytes length) {
  INSPAN_TRY(end, segments.length());
  const std::int64_t wanted = end - length.value;
  if (wanted <= 0) return Cursor();
  INSPAN_TRY(reader, Reader::open(segments));
  INSPAN_TRY(place, reader.seek([wanted](const FramePlace& each) { return each.position <= wanted; }));
  return place ? Cursor{place->position, place->offset} : Cursor();
}

}  // namespace inspan::logs
