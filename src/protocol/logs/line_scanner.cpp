#include "protocol/logs/line_scanner.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace inspan::logs {
namespace {

// Line endings are looked for a block at a time, so that the kind that a log lacks is not sought to the frame's end.
constexpr std::size_t kEndingBlock = 1024;

// Returns the length of the first whole line, or 0 if there is none. A carriage return at the very end finishes no line
// yet, since a line feed may follow.
std::size_t first_line_length(std::string_view bytes) {
  for (std::size_t begin = 0; begin < bytes.size(); begin += kEndingBlock) {
    const std::string_view block = bytes.substr(begin, kEndingBlock);
    const std::size_t feed = block.find('\n');
    const std::size_t ending = std::min(feed, block.substr(0, feed).find('\r'));
    if (ending == std::string_view::npos) continue;
    const std::size_t length = begin + ending + 1;
    if (ending == feed) return length;
    return length == bytes.size() ? 0 : length + (bytes[length] == '\n' ? 1 : 0);
  }
  return 0;
}

// Returns the index that follows the last line feed or carriage return, or 0 if there is none.
std::size_t after_last_ending(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::size_t begin = bytes.size() - std::min(bytes.size(), kEndingBlock);
    std::size_t after = begin;
    for (const char ending : {'\n', '\r'}) {
      if (const void* found = ::memrchr(bytes.data() + after, ending, bytes.size() - after))
        after = static_cast<const char*>(found) - bytes.data() + 1;
    }
    if (after > begin) return after;
    bytes = bytes.substr(0, begin);
  }
  return 0;
}

std::size_t whole_lines_length(std::string_view bytes) {
  if (bytes.ends_with('\n')) return bytes.size();
  return after_last_ending(bytes.substr(0, bytes.size() - (bytes.ends_with('\r') ? 1 : 0)));
}

bool continues_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U;
}

}  // namespace

std::string note_in(std::string_view gap_frame) {
  const std::string_view note = take_frame(gap_frame).value_or(Frame()).bytes;
  return std::string(note.substr(note.starts_with('\n') ? 1 : 0));
}

LineScanner::Piece LineScanner::Stream::piece_at(std::size_t index) const {
  const Piece& whole = *(std::ranges::upper_bound(pieces, index, {}, &Piece::index) - 1);
  return {index, whole.offset + static_cast<std::int64_t>(index - whole.index), whole.position};
}

LineScanner::LineScanner(const Reader& reader, LineCursor from, Matcher* matcher, std::string_view gap_cause, Sink sink)
    : reader_(reader),
      matcher_(matcher),
      gap_cause_(gap_cause),
      sink_(std::move(sink)),
      streams_{Stream{Source::out, from.offsets[0]}, Stream{Source::err, from.offsets[1]}},
      position_(from.position) {}

LineCursor LineScanner::cursor() const {
  LineCursor cursor{position_};
  for (std::size_t i = 0; i < streams_.size(); ++i) {
    const Stream& stream = streams_.at(i);
    cursor.offsets.at(i) = stream.pieces.empty() ? std::max(stream.skips_before, offset_) : stream.pieces[0].offset;
    if (!stream.pieces.empty()) cursor.position = std::min(cursor.position, stream.pieces[0].position);
  }
  return cursor;
}

Result<bool> LineScanner::scan() {
  INSPAN_TRY(buffer, reader_.read(position_));
  if (matcher_ != nullptr) matcher_->set_buffer(buffer);
  std::string_view rest = buffer;
  while (true) {
    if (matcher_ != nullptr) skip_frames(rest, buffer.size() - rest.size());
    std::int64_t next = position_;
    const std::optional<Frame> frame = take_frame_at(rest, next);
    if (!frame) return !buffer.empty();
    scan_frame(*frame, frame->bytes.data() - buffer.data());
    position_ = next;
    for (Stream& stream : streams_) {
      if (!stream.pieces.empty() && position_ - stream.pieces.front().position >= kMaxLineSpan) cut(stream);
    }
    if (has_stopped_) return false;
  }
}

// Passes over the frames that hold only whole lines and come before the next candidate. A job that writes line by line
// has a frame for each, so a search spends most of its time here.
[[gnu::flatten]] void LineScanner::skip_frames(std::string_view& frames, std::size_t buffer_index) {
  std::int64_t limit = position_ + static_cast<std::int64_t>(matcher_->next_candidate(buffer_index) - buffer_index);
  std::optional<Source> unfinished;
  for (const Stream& stream : streams_) {
    if (stream.pieces.empty()) continue;
    if (std::exchange(unfinished, stream.source)) return;
    limit = std::min(limit, stream.pieces.front().position + kMaxLineSpan - 1);
  }
  // The loop works on locals, which can stay in registers. The last frame that could be skipped is left to `scan`,
  // which checks it fully and takes its time.
  std::string_view rest = frames.substr(0, std::max<std::int64_t>(limit - position_, 0));
  const char* last = frames.data();
  std::int64_t last_offset = offset_;
  for (std::int64_t offset = offset_;;) {
    const char* const begin = rest.data();
    std::optional<Frame> frame = take_frame(rest);
    if (!frame || frame->offset != offset || frame->source == unfinished || !frame->bytes.ends_with('\n')) break;
    last = begin;
    last_offset = offset;
    offset += std::ssize(frame->bytes);
  }
  position_ += last - frames.data();
  offset_ = last_offset;
  frames.remove_prefix(last - frames.data());
}

void LineScanner::scan_frame(const Frame& frame, std::size_t buffer_index) {
  if (frame.offset > std::max({offset_, streams_[0].skips_before, streams_[1].skips_before})) note_gap(frame);
  Stream& stream = frame.source == Source::out ? streams_[0] : streams_[1];
  std::string_view bytes = frame.bytes;
  const auto consume = [&](std::size_t length) {
    bytes.remove_prefix(length);
    buffer_index += length;
    offset_ = frame.offset + std::ssize(frame.bytes) - std::ssize(bytes);
  };
  consume(std::clamp<std::int64_t>(stream.skips_before - frame.offset, 0, std::ssize(bytes)));
  time_ = frame.time;
  if (bytes.empty()) return;

  if (!stream.pieces.empty()) {
    if (!stream.unfinished.ends_with('\r') || bytes.front() == '\n') {
      const std::size_t length = first_line_length(bytes);
      extend(stream, length == 0 ? bytes : bytes.substr(0, length));
      consume(length == 0 ? bytes.size() : length);
      if (length == 0) return;
    }
    finish(stream);
  }
  const std::size_t length = whole_lines_length(bytes);
  if (matcher_ == nullptr || matcher_->next_candidate(buffer_index) < buffer_index + length)
    scan_whole_lines(stream, bytes.substr(0, length), buffer_index);
  consume(length);
  if (bytes.empty()) return;
  extend(stream, bytes);
  consume(bytes.size());
}

// The lines begin at `offset_`. Only those in which the matcher has a candidate are looked at.
void LineScanner::scan_whole_lines(Stream& stream, std::string_view lines, std::size_t buffer_index) {
  const std::int64_t first_offset = offset_;
  for (std::size_t begin = 0; begin < lines.size() && !has_stopped_;) {
    if (matcher_ != nullptr) {
      const std::size_t candidate = matcher_->next_candidate(buffer_index + begin) - buffer_index;
      if (candidate >= lines.size()) return;
      begin += after_last_ending(lines.substr(begin, candidate - begin));
    }
    const std::size_t length = first_line_length(lines.substr(begin));
    const std::string_view text = lines.substr(begin, length == 0 ? std::string_view::npos : length);
    offset_ = first_offset + static_cast<std::int64_t>(begin);
    begin += text.size();
    ScannedLine line{stream.source, offset_, time_, text};
    if (const auto match = find_in(text)) line.match = offset_ + static_cast<std::int64_t>(*match);
    pass_on(line);
  }
}

// The bytes begin at `offset_`.
void LineScanner::extend(Stream& stream, std::string_view bytes) {
  stream.pieces.push_back({stream.unfinished.size(), offset_, position_});
  stream.unfinished += bytes;
  stream.time = time_;
}

// Passes on so much of the stream's unfinished line, and keeps the rest.
void LineScanner::pass_on_unfinished(Stream& stream, std::size_t length, std::optional<std::size_t> match) {
  ScannedLine line{stream.source, stream.pieces.front().offset, stream.time,
                   std::string_view(stream.unfinished).substr(0, length)};
  if (match) line.match = stream.piece_at(*match).offset;
  pass_on(line);
  if (length == stream.unfinished.size()) {
    stream.unfinished.clear();
    stream.pieces.clear();
    return;
  }
  const Piece first_kept = stream.piece_at(length);
  std::erase_if(stream.pieces, [length](const Piece& piece) { return piece.index <= length; });
  stream.pieces.insert(stream.pieces.begin(), first_kept);
  for (Piece& piece : stream.pieces) piece.index -= length;
  stream.unfinished.erase(0, length);
}

void LineScanner::finish(Stream& stream) {
  if (!stream.pieces.empty()) pass_on_unfinished(stream, stream.unfinished.size(), find_in(stream.unfinished));
}

// Passes on a piece of a long line. The cut falls neither within a character of UTF-8 nor within what may be a match.
void LineScanner::cut(Stream& stream) {
  constexpr int kMaxContinuationBytes = 3;
  const std::string& text = stream.unfinished;
  const std::optional<std::size_t> match = find_in(text);
  const std::size_t longest = matcher_ == nullptr ? 1 : matcher_->longest_match();
  std::size_t length = text.size() - std::min(longest, text.size());
  for (int i = 0; i < kMaxContinuationBytes && length > 0 && continues_character(text[length]); ++i) --length;
  if (match) length = std::max(length, std::min(*match + longest, text.size()));
  // A stream that has fallen silent keeps nothing back.
  if (length < text.size() && position_ - stream.piece_at(length).position >= kMaxLineSpan) length = text.size();
  pass_on_unfinished(stream, length, match);
}

void LineScanner::flush() {
  const auto last_offset = [](const Stream& stream) { return stream.pieces.empty() ? 0 : stream.pieces.back().offset; };
  if (last_offset(streams_[1]) < last_offset(streams_[0])) finish(streams_[1]);
  for (Stream& stream : streams_) finish(stream);
}

void LineScanner::note_gap(const Frame& next) {
  flush();
  const std::int64_t reached = std::ranges::max(cursor().offsets);
  std::string frame;
  append_gap(frame, {position_, reached}, next.offset, next.time, gap_cause_);
  const std::string note = note_in(frame);
  pass_on({Source::gap, reached, next.time, note});
}

void LineScanner::pass_on(ScannedLine line) {
  if (has_stopped_ || (matcher_ != nullptr && !line.match && line.source != Source::gap)) return;
  line.before = cursor();
  has_stopped_ = !sink_(line);
}

std::optional<std::size_t> LineScanner::find_in(std::string_view line) {
  return matcher_ == nullptr ? std::nullopt : matcher_->find_in(line);
}

}  // namespace inspan::logs
