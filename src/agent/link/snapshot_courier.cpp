#include "agent/link/snapshot_courier.h"

#include <cstdio>
#include <utility>

#include "base/os/file.h"

namespace inspan::agent {
namespace {

// The run's next attempt waits for the last snapshot. After this long, it does better to start from an earlier one.
constexpr Duration kLastSnapshotPatience = std::chrono::seconds(20);

attempt::FetchFailure fetch_failure_of(const Error& error) {
  if (error.kind == ErrorKind::damaged || error.kind == ErrorKind::not_found) return attempt::FetchFailure::unreadable;
  return error.kind == ErrorKind::no_space ? attempt::FetchFailure::disk_full : attempt::FetchFailure::other;
}

// Takes a snapshot's store away in one step, since the supervisor acts on its absence.
void settle_store(const attempt::SnapshotPaths& paths, const std::string& bundle, bool is_delivered) {
  const std::string aside = is_delivered ? paths.outgoing + "/delivered" : paths.refusal_of(bundle);
  std::ignore = os::remove_tree(aside);
  if (std::rename(paths.store_of(bundle).c_str(), aside.c_str()) == 0) {
    std::ignore = os::remove_tree(is_delivered ? aside : aside + "/chunks");
  } else if (!is_delivered) {
    // The server has lost a snapshot that it had taken, and whose store is therefore gone.
    std::ignore = os::make_folder(aside);
  }
}

}  // namespace

void SnapshotCourier::on_attempt_changed(const LocalAttempt& attempt) {
  const Progress& progress = attempt.progress;
  const bool is_putting_back = !progress.ending && progress.preparing.starts_with(attempt::kPuttingBack);
  if (!is_putting_back && !progress.snapshot && !tracked_.contains(attempt.key)) return;
  Tracked& tracked = tracked_.try_emplace(attempt.key, Tracked{attempt::SnapshotPaths(attempt.folder)}).first->second;
  if (is_putting_back) return relay(attempt.key, tracked);
  if (std::exchange(tracked.is_relaying, false)) transfers_.cancel(attempt.key);
  tracked.has_ended = progress.ending.has_value();
  if (progress.snapshot) tracked.latest = progress.snapshot;
  send_latest(attempt.key, tracked);
}

void SnapshotCourier::on_connected() {
  for (auto& [key, tracked] : tracked_) {
    if (tracked.has_ended || !std::exchange(tracked.delivered, std::nullopt)) continue;
    send_latest(key, tracked);
    on_change_(key);
  }
}

void SnapshotCourier::relay(const AttemptKey& key, Tracked& tracked) {
  tracked.has_new_requests = std::exchange(tracked.is_relaying, true);
  if (tracked.has_new_requests) return;
  transfers_.relay(key, tracked.paths.incoming, [this, key](const Result<>& relayed) {
    Tracked& own = tracked_.at(key);
    // After a failure the attempt stays marked as relaying, so that nothing more is fetched for it.
    if (!relayed) {
      return disk_.post([path = own.paths.fetch_error(), error = relayed.error()] {
        std::ignore = os::replace_file(path, static_cast<char>(fetch_failure_of(error)) + error.message,
                                       os::Durability::process_crash);
      });
    }
    own.is_relaying = false;
    if (own.has_new_requests) relay(key, own);
  });
}

void SnapshotCourier::send_latest(const AttemptKey& key, Tracked& tracked) {
  if (!tracked.latest || tracked.sending || tracked.latest == tracked.refused || tracked.latest == tracked.delivered)
    return;
  const std::string& bundle = tracked.latest->bundle;
  if (bundle.empty()) {
    tracked.delivered = tracked.latest;
    return;
  }
  // An earlier agent may have delivered the snapshot and removed its store. The server then asks for nothing.
  tracked.sending = tracked.latest;
  transfers_.deliver_snapshot(key, tracked.paths.store_of(bundle), bundle,
                              [this, key](const Result<>& sent) { on_sent(key, sent); });
}

void SnapshotCourier::on_sent(const AttemptKey& key, const Result<>& sent) {
  Tracked& tracked = tracked_.at(key);
  const Snapshot snapshot = *std::exchange(tracked.sending, std::nullopt);
  (sent ? tracked.delivered : tracked.refused) = snapshot;
  tracked.problem = sent ? "" : sent.error().message;
  // The store has only the chunks that the server should have lacked.
  if (!sent && sent.error().kind == ErrorKind::not_found)
    tracked.problem = "the server has lost a part of what it had been sent";
  tracked.stuck_since.reset();
  disk_.post([paths = tracked.paths, bundle = snapshot.bundle, is_delivered = sent.has_value()] {
    settle_store(paths, bundle, is_delivered);
  });
  send_latest(key, tracked);
  on_change_(key);
}

void SnapshotCourier::amend(const AttemptKey& key, Progress& progress) const {
  const auto tracked = tracked_.find(key);
  if (tracked == tracked_.end()) return;
  progress.snapshot = tracked->second.delivered;
  if (progress.save_problem.empty()) progress.save_problem = tracked->second.problem;
}

bool SnapshotCourier::is_busy(const AttemptKey& key) const {
  const auto tracked = tracked_.find(key);
  return tracked != tracked_.end() && tracked->second.sending;
}

void SnapshotCourier::tick(bool has_server) {
  const auto now = os::Steady::now();
  for (auto& [key, tracked] : tracked_) {
    if (!tracked.sending) continue;
    const std::string cause = has_server ? transfers_.why_stuck(key) : "";
    if (cause.empty() || !tracked.has_ended) tracked.stuck_since.reset();
    if (cause.empty()) continue;
    if (!tracked.stuck_since) tracked.stuck_since = now;
    if (now - *tracked.stuck_since >= kLastSnapshotPatience) {
      transfers_.cancel(key);
      tracked.latest = tracked.sending;
      on_sent(key, fail(ErrorKind::no_space, "{}", cause));
    } else if (std::exchange(tracked.problem, cause) != cause) {
      on_change_(key);
    }
  }
}

void SnapshotCourier::forget(const AttemptKey& key) {
  const auto tracked = tracked_.extract(key);
  if (tracked && (tracked.mapped().is_relaying || tracked.mapped().sending)) transfers_.cancel(key);
}

}  // namespace inspan::agent
