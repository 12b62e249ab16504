#include "agent/supervisor/log_capture.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/supervisor/error_messages.h"

namespace inspan::supervisor {
namespace {

constexpr Duration kPromptPause = std::chrono::milliseconds(500);
// The tail is large enough for a traceback and the summary that a launcher prints after it.
constexpr std::size_t kTailSize = 16 << 10;
// These are the C library's message, the error's name, SQLite's message, and the two that `torch.save` gives instead.
constexpr std::array kFullDiskMessages = {"No space left", "ENOSPC", "disk is full",
                                          "PytorchStreamWriter failed writing", "unexpected pos"};

std::optional<Error> error_of(const Result<>& outcome) {
  return outcome ? std::nullopt : std::optional(outcome.error());
}

void add_to_tail(std::string& tail, std::string_view bytes) {
  tail += bytes.substr(bytes.size() - std::min(bytes.size(), kTailSize));
  if (tail.size() > 2 * kTailSize) tail.erase(0, tail.size() - kTailSize);
}

}  // namespace

LogCapture::LogCapture(std::array<os::Fd, 2> pipes, logs::Writer writer, StatusWriter& status_writer)
    : streams_{Stream{logs::Source::out, std::move(pipes[0]), MaskedStream(status_writer.secrets)},
               Stream{logs::Source::err, std::move(pipes[1]), MaskedStream(status_writer.secrets)}},
      writer_(std::move(writer)),
      status_writer_(&status_writer) {}

void LogCapture::add_poll_fds(std::vector<pollfd>& watched) const {
  for (const Stream& stream : streams_) {
    if (stream.pipe && !stalled_) watched.push_back({stream.pipe.get(), POLLIN, 0});
  }
}

bool LogCapture::copy() {
  bool copied = false;
  if (stalled_) {
    stalled_ = error_of(writer_.retry());
    copied = !stalled_;
    for (Stream& stream : streams_) write(stream, std::exchange(stream.unwritten, {}));
  }
  for (Stream& stream : streams_) {
    if (stream.pipe && !stalled_) copied |= copy(stream);
    if (stream.masker.has_masked() && !std::exchange(has_reported_masking_, true))
      status_writer_->progress.notices.push_back(
          fmt::format("its output had a secret, which the log shows as {}", kMask));
  }
  if (copied) StatusWriter::wake_agent();
  return copied;
}

bool LogCapture::copy(Stream& stream) {
  const ssize_t count = ::read(stream.pipe.get(), buffer_.data(), buffer_.size());
  std::string_view bytes;
  if (count > 0) {
    stream.last_read_at = os::Steady::now();
    bytes = stream.masker.add(std::string_view(buffer_).substr(0, count));
  } else if (count == 0 || has_job_ended_) {
    stream.pipe.close();
    bytes = stream.masker.finish();
  } else if (stream.masker.is_holding() && os::Steady::now() - stream.last_read_at >= kPromptPause) {
    bytes = stream.masker.on_pause();
  }
  add_to_tail(stream.tail, bytes);
  write(stream, bytes);
  return count > 0 || !bytes.empty();
}

bool LogCapture::mentions_full_disk() const {
  return std::ranges::any_of(kFullDiskMessages, [&](const char* message) {
    return std::ranges::any_of(streams_,
                               [&](const Stream& each) { return each.tail.find(message) != std::string::npos; });
  });
}

bool LogCapture::mentions_unreadable(std::string_view checkpoint) const {
  return std::ranges::any_of(streams_,
                             [&](const Stream& each) { return reports_unreadable_checkpoint(each.tail, checkpoint); });
}

bool LogCapture::mentions_lost_peer() const {
  return std::ranges::any_of(streams_, [](const Stream& each) { return reports_lost_peer(each.tail); });
}

std::optional<LogCapture::Exception> LogCapture::final_exception() const {
  for (const Stream& stream : streams_) {
    if (auto line = supervisor::final_exception(stream.tail)) return Exception{std::move(*line), stream.last_read_at};
  }
  return std::nullopt;
}

void LogCapture::append(std::string_view text) {
  Stream& errors = streams_.back();
  write(errors, std::exchange(errors.unwritten, {}).append(text));
  StatusWriter::wake_agent();
}

// Appends the bytes to the log. Output that the masker held back can make them more than one frame takes.
void LogCapture::write(Stream& stream, std::string_view bytes) {
  while (!bytes.empty() && !stalled_) {
    const std::string_view frame = bytes.substr(0, logs::kMaxFramePayload);
    bytes.remove_prefix(frame.size());
    stalled_ = error_of(writer_.append(stream.source, frame, os::now()));
  }
  stream.unwritten = bytes;
}

}  // namespace inspan::supervisor
