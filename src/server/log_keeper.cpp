#include "server/log_keeper.h"

#include "os/log.h"
#include "os/system.h"
#include "server/server.h"
#include "store/runs.h"

namespace inspan::server {
namespace {

constexpr std::size_t kLargestGroup = 64;
constexpr std::size_t kMostOpen = 256;
constexpr Duration kRetryPause = std::chrono::milliseconds(200);
constexpr Duration kIdle = std::chrono::seconds(5);
constexpr Duration kBetweenSweeps = std::chrono::hours(1);

}  // namespace

LogKeeper::LogKeeper(Server& server, store::Database state)
    : server_(server), shelf_(server.store.logs()), state_(std::move(state)), thread_([this] { run(); }) {}

void LogKeeper::stop() {
  stopping_ = true;
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

std::optional<std::string> LogKeeper::stalled() const {
  const std::scoped_lock lock(mutex_);
  return stalled_;
}

void LogKeeper::run() {
  auto next_sweep = os::Steady::now();
  while (const auto group = mailbox_.take(kLargestGroup, kIdle)) {
    while (!stopping_) {
      const Result<> stored = store_all(*group);
      {
        const std::scoped_lock lock(mutex_);
        if (!stored && !stalled_) log::warn("logs wait on their nodes: {}", stored.error().message);
        stalled_ = stored ? std::nullopt : std::optional(stored.error().message);
      }
      if (stored) break;
      open_.clear();
      std::this_thread::sleep_for(kRetryPause);
    }
    if (group->empty() || open_.size() > kMostOpen) open_.clear();
    if (os::Steady::now() >= next_sweep) {
      if (const Result<> swept = delete_expired(); !swept)
        log::warn("old logs stay for now: {}", swept.error().message);
      next_sweep = os::Steady::now() + kBetweenSweeps;
    }
  }
}

Result<LogKeeper::Open*> LogKeeper::open(const AttemptKey& key) {
  if (const auto known = open_.find(key); known != open_.end()) return &known->second;
  INSPAN_TRY(attempt, store::find_attempt(state_, key));
  INSPAN_TRY(end, shelf_->of(key)->length());
  return &(open_[key] = {attempt ? attempt->node : "", end});
}

Result<> LogKeeper::store_all(const std::vector<Delivery>& group) {
  std::vector<store::LogPiece> pieces;
  std::vector<api::LogStored> answers;
  for (const Delivery& delivery : group) {
    const api::LogPiece& piece = delivery.piece;
    const std::int64_t piece_end = piece.position + std::ssize(delivery.bytes);
    INSPAN_TRY(log, open(piece.key));
    if (log->node != delivery.node) {
      // An agent speaks only for its own node. After a restore, the node keeps what the store does not know.
      answers.push_back({piece.key, server_.paused ? 0 : piece_end});
    } else if (piece.position > std::max(log->end, piece.segment)) {
      answers.push_back({piece.key, log->end, true});
    } else {
      pieces.push_back({piece.key, piece.segment, piece.position, delivery.bytes, log->end});
      answers.push_back({piece.key, log->end = std::max(log->end, piece_end)});
    }
  }
  INSPAN_CHECK(shelf_->append(pieces, server_.settings.log_quota, [&] {
    for (const store::LogPiece& piece : pieces) server_.waiters.notify({Topic::Kind::log, piece.key.run});
  }));
  for (std::size_t i = 0; i < group.size(); ++i) group[i].stored(answers[i]);
  return {};
}

Result<> LogKeeper::delete_expired() {
  if (!server_.settings.log_retention || server_.paused) return {};
  const Time cutoff = os::now() - *server_.settings.log_retention;
  INSPAN_TRY(keys, shelf_->begun_before(cutoff));
  for (const AttemptKey& key : keys) {
    const auto run = store::load_run(state_, key.run);
    if (run && run->state.finished_at.value_or(Time::max()) <= cutoff) INSPAN_CHECK(shelf_->remove(key));
  }
  return {};
}

}  // namespace inspan::server
