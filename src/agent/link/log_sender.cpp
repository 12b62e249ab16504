#include "agent/link/log_sender.h"

#include <algorithm>
#include <utility>

#include "base/os/log.h"

namespace inspan::agent {
namespace {

constexpr std::size_t kPieceSize = 256 << 10;
constexpr std::size_t kProbeSize = 4 << 10;
constexpr int kMaxInFlight = 16;

}  // namespace

void LogSender::wake(const AttemptKey& key, const std::string& folder) {
  queue(key, logs_.try_emplace(key, Log{logs::Segments(folder)}).first->second);
  pump();
}

bool LogSender::delivered(const AttemptKey& key) const {
  const auto log = logs_.find(key);
  return log == logs_.end() || log->second.stored >= log->second.segments.end();
}

LogSender::SendStatus LogSender::send_status(const AttemptKey& key) const {
  const auto log = logs_.find(key);
  return log == logs_.end() ? SendStatus() : SendStatus{log->second.stored, log->second.is_refused};
}

void LogSender::on_connected() {
  for (auto& [key, log] : logs_) {
    log.in_flight = 0;
    log.is_refused = false;
    log.sent = log.stored;
    queue(key, log);
  }
  pump();
}

void LogSender::on_stored(const api::LogAck& stored) {
  if (const auto found = logs_.find(stored.key); found != logs_.end()) {
    Log& log = found->second;
    log.in_flight = std::max(log.in_flight - 1, 0);
    if (stored.rewind) log.stored = log.sent = stored.position;
    if (std::exchange(log.is_refused, stored.rewind) || stored.rewind) queue(stored.key, log);
    // After the agent's restart, the server may be far ahead of the first piece that was sent.
    log.stored = std::max(log.stored, stored.position);
    log.sent = std::max(log.sent, log.stored);
    if (log.has_old_segments && !stored.rewind)
      disk_.post([segments = log.segments, position = log.stored] { segments.drop_before(position); });
  }
  pump();
}

void LogSender::queue(const AttemptKey& key, Log& log) {
  if (!std::exchange(log.queued, true)) round_robin_.push_back(key);
}

void LogSender::pump() {
  int in_flight = 0;
  for (const auto& [key, log] : logs_) in_flight += log.is_refused ? 0 : log.in_flight;
  while (server_link_.connected() && in_flight < kMaxInFlight && !round_robin_.empty()) {
    const AttemptKey key = round_robin_.front();
    round_robin_.pop_front();
    const auto log = logs_.find(key);
    if (log == logs_.end()) continue;
    log->second.queued = false;
    if (log->second.is_refused) {
      if (log->second.in_flight == 0) send_piece(key, log->second);
    } else if (send_piece(key, log->second)) {
      ++in_flight;
      queue(key, log->second);
    }
  }
}

bool LogSender::send_piece(const AttemptKey& key, Log& log) {
  for (const std::int64_t segment : log.segments.starts_from(log.sent)) {
    const std::int64_t position = std::max(log.sent, segment);
    const Result<std::string> bytes = log.segments.read(segment, position, log.is_refused ? kProbeSize : kPieceSize);
    if (!bytes) {
      log::warn("{}", bytes.error().message);
      return false;
    }
    if (bytes->empty()) continue;
    server_link_.send(api::kLogChannel, {.log = api::LogPieceHeader{key, segment, position}}, *bytes);
    log.sent = position + std::ssize(*bytes);
    log.has_old_segments |= segment > 0;
    ++log.in_flight;
    return true;
  }
  return false;
}

}  // namespace inspan::agent
