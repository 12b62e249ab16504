#include "server/workers/log_writer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/os/log.h"
#include "server/store/history.h"
#include "server/store/runs.h"
#include "server/workers/losses.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxLogGroupSize = 64;
constexpr std::size_t kMaxCachedLogs = 256;
constexpr Duration kIdleTimeout = 5s;

// A node sends a piece again as soon as it is refused, so the refusal is held back for this long.
constexpr Duration kRetryPause = 200ms;

// A run's log counts as stalled for this long after a refusal, unless a piece is stored meanwhile.
constexpr Duration kStallDuration = 3s;

// Up to this position a log may use half of the reserve, so that short runs finish on a disk that is nearly full.
constexpr Bytes kShortLog = kKilobyte * 64;

}  // namespace

// The pieces to write for some deliveries, and the answers to give if the write succeeds.
struct LogWriter::WritePlan {
  struct Answer {
    const Delivery* delivery = nullptr;
    api::LogAck stored;
    bool is_refusal = false;
    std::optional<std::string> stall;
  };

  StorageLimits limits;
  std::optional<LogOverage> overage;
  std::map<AttemptKey, Interruption>
      interruptions;  // The state of the deliveries' logs, as it will be after the write.
  std::vector<store::LogPiece> pieces;
  std::vector<Answer> answers;
};

LogWriter::LogWriter(Dependencies dependencies, store::Database state)
    : uses_(std::move(dependencies)), state_(std::move(state)), thread_([this] { run(); }) {}

void LogWriter::stop() {
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

std::optional<std::string> LogWriter::stalled() const {
  const std::scoped_lock lock(mutex_);
  return stalled_at_.empty() ? std::nullopt : std::optional(stall_);
}

bool LogWriter::stalls(RunId run) const {
  const std::scoped_lock lock(mutex_);
  return stalled_at_.contains(run);
}

void LogWriter::run() {
  const auto timeout = [this] {
    return refusals_.empty() ? kIdleTimeout : std::chrono::ceil<Duration>(refusals_.front().due - os::Steady::now());
  };
  while (const auto group = mailbox_.take(kMaxLogGroupSize, timeout())) {
    store_group(*group);
    const auto now = os::Steady::now();
    for (; !refusals_.empty() && refusals_.front().due <= now; refusals_.pop_front())
      refusals_.front().stored(refusals_.front().answer);
    const std::scoped_lock lock(mutex_);
    std::erase_if(stalled_at_, [now](const auto& run) { return now - run.second > kStallDuration; });
  }
}

void LogWriter::store_group(const std::vector<Delivery>& group) {
  const std::scoped_lock lock(writing_);
  if (group.empty() || open_.size() > kMaxCachedLogs) {
    open_.clear();
    std::erase_if(interruptions_, [this](const auto& log) { return !uses_.budget.logs.is_open(log.first); });
  }
  Deliveries all;
  all.reserve(group.size());
  for (const Delivery& delivery : group) all.push_back(&delivery);
  if (all.empty() || store_all(all)) return;

  // The group has failed, so each log is tried by itself, to find out which are at fault.
  std::map<AttemptKey, Deliveries> by_log;
  for (const Delivery* delivery : all) by_log[delivery->piece.key].push_back(delivery);
  for (const auto& [key, deliveries] : by_log) {
    open_.erase(key);
    if (const Result<> stored = store_all(deliveries); !stored) on_failure(deliveries, stored.error());
  }
}

Result<LogWriter::LogInfo*> LogWriter::open(const AttemptKey& key) {
  if (const auto known = open_.find(key); known != open_.end()) return &known->second;
  INSPAN_TRY(attempt, store::find_attempt(state_, key));
  if (!attempt) return &open_[key];
  INSPAN_TRY(owner, store::owner_of(state_, key.run));
  INSPAN_TRY(end, uses_.log_store->of(key)->length());
  const bool has_loss = !attempt->log_loss.empty();
  return &(open_[key] = {attempt->node, owner.user, end, has_loss, has_loss && !attempt->live()});
}

Result<> LogWriter::add_to(WritePlan& plan, const Delivery& delivery) {
  const api::LogPieceHeader& piece = delivery.piece;
  const Bytes size{std::ssize(delivery.bytes)};
  const std::int64_t piece_end = piece.position + size.value;
  const auto answer = [&](std::int64_t position, bool rewind = false) {
    plan.answers.push_back({&delivery, {piece.key, position, rewind}});
    return Result<>();
  };
  const bool is_paused = uses_.status.paused;
  INSPAN_TRY(log, open(piece.key));
  // An agent may write only the logs of its own node. During the pause after a restore, it is told to keep what the
  // store does not know.
  if (log->node != delivery.node) {
    // The attempt may be adopted before its next piece comes.
    if (log->node.empty()) open_.erase(piece.key);
    return answer(is_paused ? 0 : piece_end);
  }
  if (log->is_closed) return answer(piece_end);
  if (LogBudget& budget = uses_.budget.logs; !budget.is_open(piece.key)) {
    INSPAN_TRY(stored, log->end == 0 ? Bytes() : uses_.log_store->size_of(piece.key));
    budget.set_open(piece.key, log->user, stored);
  }

  const auto earlier = interruptions_.find(piece.key);
  Interruption& own =
      plan.interruptions.try_emplace(piece.key, earlier == interruptions_.end() ? Interruption() : earlier->second)
          .first->second;
  if (own.skips && piece.position != piece.segment) return answer(piece_end);
  // Pieces that were already in flight behind a refused one must not be mistaken for what follows a gap.
  const bool is_stale = own.refused_at && piece.position > std::max(log->end, *own.refused_at);
  const bool is_past_cap = plan.overage && plan.overage->is_past_cap && plan.overage->user == log->user;
  const bool lacks_room = plan.limits.free - size < plan.limits.reserve / (piece_end <= kShortLog.value ? 2 : 1);
  if (is_stale || is_past_cap || lacks_room) {
    own.refused_at = piece.position;
    const auto stall = lacks_room ? std::optional<std::string>("the server's disk is full") : std::nullopt;
    plan.answers.push_back({&delivery, {piece.key, log->end}, true, stall});
    return {};
  }
  if (piece.position > std::max(log->end, piece.segment)) return answer(log->end, true);
  own = {};
  plan.limits.free -= size;
  plan.pieces.push_back({piece.key, piece.segment, piece.position, delivery.bytes, log->end});
  return answer(log->end = std::max(log->end, piece_end));
}

Result<> LogWriter::store_all(const Deliveries& deliveries) {
  WritePlan plan{uses_.budget.for_logs()};
  plan.overage = uses_.budget.logs.overage(plan.limits);
  for (const Delivery* delivery : deliveries) INSPAN_CHECK(add_to(plan, *delivery));
  INSPAN_CHECK(uses_.log_store->append(plan.pieces, uses_.log_quota, [&] {
    for (const store::LogPiece& piece : plan.pieces) uses_.waiters.notify({Topic::Kind::log, piece.key.run});
  }));
  for (const auto& [key, own] : plan.interruptions) {
    interruptions_.erase(key);
    if (own.skips || own.refused_at) interruptions_[key] = own;
  }
  for (const store::LogPiece& piece : plan.pieces) on_stored(piece);
  for (const WritePlan::Answer& answer : plan.answers) {
    answer.is_refusal ? refuse(*answer.delivery, answer.stored.position, answer.stall)
                      : answer.delivery->stored(answer.stored);
  }
  if (uses_.budget.logs.overage(plan.limits)) uses_.on_overage();
  return {};
}

void LogWriter::on_stored(const store::LogPiece& piece) {
  const std::int64_t piece_end = piece.position + std::ssize(piece.bytes);
  LogBudget& budget = uses_.budget.logs;
  budget.grow(piece.key, {std::max<std::int64_t>(piece_end - std::max(piece.position, piece.known_end), 0)});
  {
    const std::scoped_lock lock(mutex_);
    stalled_at_.erase(piece.key.run);
  }
  // The middle of a log is dropped only as a segment past its quota begins.
  if (piece.position != piece.segment || piece.segment <= uses_.log_quota.value) return;
  const Result<Bytes> size = uses_.log_store->size_of(piece.key);
  if (!size) return;
  LogInfo& log = open_.at(piece.key);
  budget.set_open(piece.key, log.user, *size);
  if (size->value < log.end && !std::exchange(log.has_loss, true))
    announce_cut(piece.key, std::string(logs::kPastQuota));
}

// Handles a failed write to one log. If a probe log, which belongs to no run, can be written, then the fault is this
// log's own and waiting would not mend it, so the log gets a gap. Otherwise its pieces are refused, to be sent again.
void LogWriter::on_failure(const Deliveries& of_one_log, const Error& error) {
  const AttemptKey key = of_one_log.front()->piece.key;
  open_.erase(key);
  const Result<LogInfo*> log = open(key);
  const std::array probe{store::LogPiece{.bytes = "?"}};
  const bool is_its_own = log && error.kind != ErrorKind::no_space && error.kind != ErrorKind::unavailable &&
                          uses_.log_store->append(probe, kMegabyte, [] {}) &&
                          uses_.log_store->remove(probe.front().key);
  if (!is_its_own) {
    const std::int64_t end = log ? (*log)->end : of_one_log.front()->piece.position;
    for (const Delivery* delivery : of_one_log) refuse(*delivery, end, error.message);
    interruptions_[key].refused_at = of_one_log.back()->piece.position;
    return;
  }
  if (!interruptions_[key].skips) {
    log::warn("the log of attempt {} gets a gap: {}", to_text(key), error.message);
    announce_cut(key, "the server could not write them: " + error.message);
  }
  interruptions_[key] = {.skips = true};
  for (const Delivery* delivery : of_one_log)
    delivery->stored({key, delivery->piece.position + std::ssize(delivery->bytes)});
}

void LogWriter::refuse(const Delivery& delivery, std::int64_t end, const std::optional<std::string>& stall) {
  const api::LogPieceHeader& piece = delivery.piece;
  const auto now = os::Steady::now();
  refusals_.push_back({now + kRetryPause, delivery.stored, {piece.key, std::min(end, piece.position), true}});
  // The cached entry is dropped, since the attempt may have been given up by the next try.
  open_.erase(piece.key);
  if (!stall) return;
  std::unique_lock lock(mutex_);
  const bool is_first = stalled_at_.empty();
  stalled_at_[piece.key.run] = now;
  stall_ = *stall;
  lock.unlock();
  if (is_first) log::warn("logs wait on their nodes: {}", *stall);
}

void LogWriter::announce_cut(const AttemptKey& key, const std::string& cause) {
  uses_.engine.commit([loss = Loss{Loss::Kind::log_cut, key, cause}](Step& step) { return announce_loss(step, loss); },
                      [](const Result<>& /*unused*/) {});
}

Result<> LogWriter::cut(const AttemptKey& key, Bytes excess, const std::string& cause) {
  const std::scoped_lock lock(writing_);
  INSPAN_TRY(owner, store::owner_of(state_, key.run));
  INSPAN_TRY(segments, uses_.log_store->sizes_of(key));
  if (segments.size() > 2) std::rotate(segments.begin(), segments.begin() + 1, segments.end() - 1);
  open_.erase(key);
  if (!segments.empty()) announce_cut(key, cause);
  Bytes kept;
  for (const store::SegmentSize& segment : segments) {
    // The segment that is being written goes only if nothing else is left, since what follows it is lost as well.
    const bool is_last = &segment == &segments.back();
    if (excess <= Bytes() || (is_last && segments.size() > 1)) {
      kept += segment.size;
      continue;
    }
    if (is_last) interruptions_[key] = {.skips = true};
    INSPAN_CHECK(uses_.log_store->drop_segment(key, segment.start));
    excess -= segment.size;
  }
  uses_.budget.logs.set_open(key, owner.user, kept);
  return {};
}

}  // namespace inspan::server
