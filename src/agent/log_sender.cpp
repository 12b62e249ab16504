#include "agent/log_sender.h"

#include <algorithm>
#include <utility>

#include "os/log.h"

namespace inspan::agent {
namespace {

constexpr std::size_t kPieceSize = 256 << 10;
constexpr int kMostInFlight = 16;

}  // namespace

void LogSender::wake(const AttemptKey& key, const std::string& folder) {
  queue(key, logs_.try_emplace(key, Log{logs::Segments(folder)}).first->second);
  pump();
}

bool LogSender::delivered(const AttemptKey& key) const {
  const auto log = logs_.find(key);
  return log == logs_.end() || log->second.stored >= log->second.segments.end();
}

void LogSender::on_connected() {
  in_flight_ = 0;
  for (auto& [key, log] : logs_) {
    log.sent = log.stored;
    queue(key, log);
  }
  pump();
}

void LogSender::on_stored(const api::LogStored& stored) {
  --in_flight_;
  if (const auto found = logs_.find(stored.key); found != logs_.end()) {
    Log& log = found->second;
    if (stored.rewind) {
      log.stored = log.sent = stored.position;
      queue(stored.key, log);
    }
    // After our restart the server may be far ahead of the piece we began with.
    log.stored = std::max(log.stored, stored.position);
    log.sent = std::max(log.sent, log.stored);
    log.segments.drop_before(log.stored);
  }
  pump();
}

void LogSender::queue(const AttemptKey& key, Log& log) {
  if (!std::exchange(log.queued, true)) turns_.push_back(key);
}

void LogSender::pump() {
  while (uplink_.connected() && in_flight_ < kMostInFlight && !turns_.empty()) {
    const AttemptKey key = turns_.front();
    turns_.pop_front();
    const auto log = logs_.find(key);
    if (log == logs_.end()) continue;
    log->second.queued = false;
    if (send_piece(key, log->second)) queue(key, log->second);
  }
}

bool LogSender::send_piece(const AttemptKey& key, Log& log) {
  for (const std::int64_t segment : log.segments.starts_from(log.sent)) {
    const std::int64_t position = std::max(log.sent, segment);
    const Result<std::string> bytes = log.segments.read(segment, position, kPieceSize);
    if (!bytes) {
      log::warn("{}", bytes.error().message);
      return false;
    }
    if (bytes->empty()) continue;
    uplink_.send(api::kLogChannel, {.log = api::LogPiece{key, segment, position}}, *bytes);
    log.sent = position + std::ssize(*bytes);
    ++in_flight_;
    return true;
  }
  return false;
}

}  // namespace inspan::agent
