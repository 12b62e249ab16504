#include "protocol/logs/reader.h"

#include <algorithm>

namespace inspan::logs {
namespace {

// This is enough to verify a frame boundary, and small enough to stay in the processor's cache while it is searched.
constexpr std::int64_t kWindowSize = 4 * kMaxFrameSize;

// Only output that itself holds the frames of a log has false boundaries that look right at first.
constexpr int kMaxFalseBoundaries = 4096;

std::optional<FramePlace> take_place(std::string_view& from, std::int64_t& position) {
  const std::int64_t begin = position;
  const std::optional<Frame> frame = take_frame_at(from, position);
  if (!frame) return std::nullopt;
  return FramePlace{begin, frame->offset, frame->offset + std::ssize(frame->bytes), frame->time};
}

}  // namespace

Result<Reader> Reader::open(const ReadableLog& log) {
  INSPAN_TRY(starts, log.segment_starts());
  return Reader(log, std::move(starts));
}

Result<std::optional<FramePlace>> Reader::first_frame(std::int64_t segment) const {
  INSPAN_TRY(bytes, log_->read(segment, segment, kMaxFrameSize));
  std::string_view rest = bytes;
  return take_place(rest, segment);
}

// Finds the first frame boundary from `position` on. A payload may hold anything, so a boundary is believed only if
// frames with contiguous offsets follow it for longer than any payload is. None is found near the segment's end.
Result<std::optional<FramePlace>> Reader::resynchronize(std::int64_t segment, std::int64_t position) const {
  INSPAN_TRY(bytes, log_->read(segment, position, kWindowSize));
  if (std::ssize(bytes) < kWindowSize) return std::nullopt;
  int false_boundaries = 0;
  for (std::int64_t skipped = 0; skipped < kMaxFrameSize && false_boundaries < kMaxFalseBoundaries; ++skipped) {
    std::string_view rest = std::string_view(bytes).substr(skipped);
    std::int64_t next = position + skipped;
    const std::optional<FramePlace> first = take_place(rest, next);
    // A position counts only headers besides the output.
    if (!first || (first->position - first->offset) % std::int64_t{kFrameHeaderSize} != 0) continue;
    std::int64_t expected = first->end_offset;
    for (auto later = take_place(rest, next); later && later->offset == expected; later = take_place(rest, next)) {
      if (later->position >= first->position + kMaxFrameSize) return first;
      expected = later->end_offset;
    }
    ++false_boundaries;
  }
  return std::nullopt;
}

Result<std::optional<FramePlace>> Reader::seek(const IsEarlyEnough& is_early_enough) const {
  std::optional<FramePlace> found;
  std::size_t after = 0;
  for (std::size_t limit = starts_.size(); after < limit;) {
    const std::size_t middle = after + ((limit - after) / 2);
    // A segment may have no whole frame, in which case the next one that has speaks for it.
    std::optional<FramePlace> first;
    std::size_t next = middle;
    while (!first && next < limit) {
      INSPAN_TRY(place, first_frame(starts_[next++]));
      first = place;
    }
    if (first && is_early_enough(*first)) {
      found = first;
      after = next;
    } else {
      limit = middle;
    }
  }
  if (!found) return found;

  const std::int64_t segment = found->position;
  INSPAN_TRY(end, after < starts_.size() ? Result<std::int64_t>(starts_[after]) : log_->length());
  while (end - found->position > kWindowSize) {
    const std::int64_t middle = found->position + ((end - found->position) / 2);
    INSPAN_TRY(place, resynchronize(segment, middle));
    if (place && is_early_enough(*place)) {
      found = place;
    } else {
      end = middle;
    }
  }

  for (std::int64_t position = found->position;;) {
    INSPAN_TRY(bytes, log_->read(segment, position, kWindowSize));
    std::string_view rest = bytes;
    while (const auto place = take_place(rest, position)) {
      if (!is_early_enough(*place)) return found;
      found = place;
    }
    if (rest.size() == bytes.size() || std::ssize(bytes) < kWindowSize) return found;
  }
}

Result<std::optional<FramePlace>> Reader::seek_near(std::int64_t position) const {
  const auto after = std::ranges::upper_bound(starts_, position);
  if (after == starts_.begin()) return std::nullopt;
  const std::int64_t segment = *(after - 1);
  INSPAN_TRY(place, position - segment <= kMaxFrameSize ? first_frame(segment)
                                                        : resynchronize(segment, position - kMaxFrameSize));
  if (place) return place;
  return seek([position](const FramePlace& each) { return each.position <= position; });
}

Result<std::int64_t> Reader::output_before(std::int64_t position) const {
  INSPAN_TRY(last, seek([position](const FramePlace& each) { return each.position < position; }));
  return last ? last->end_offset : 0;
}

Result<std::string> Reader::read(std::int64_t& position) const {
  const auto after = std::ranges::upper_bound(starts_, position);
  for (auto segment = after == starts_.begin() ? after : after - 1; segment != starts_.end(); ++segment) {
    position = std::max(position, *segment);
    INSPAN_TRY(bytes, log_->read(*segment, position, kWindowSize));
    std::string_view rest = bytes;
    if (std::int64_t next = position; take_frame_at(rest, next)) return std::move(bytes);
  }
  return "";
}

Result<OutputRange> Reader::read_output(std::int64_t offset, std::size_t max_bytes) const {
  INSPAN_TRY(place, seek([offset](const FramePlace& each) { return each.offset <= offset; }));
  OutputRange range{offset, {}};
  for (std::int64_t position = place ? place->position : 0;;) {
    INSPAN_TRY(bytes, read(position));
    if (bytes.empty()) return range;
    std::string_view rest = bytes;
    while (const auto frame = take_frame_at(rest, position)) {
      if (range.bytes.empty()) range.offset = std::max(range.offset, frame->offset);
      const std::int64_t skipped = range.offset + std::ssize(range.bytes) - frame->offset;
      if (skipped < 0) return range;
      if (skipped >= std::ssize(frame->bytes)) continue;
      range.bytes += frame->bytes.substr(skipped, max_bytes - range.bytes.size());
      if (range.bytes.size() == max_bytes) return range;
    }
  }
}

}  // namespace inspan::logs
