#include "server/workers/janitor.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/os/log.h"
#include "server/backup_lock.h"
#include "server/workers/cleanup.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxWaitingTasks = 64;
constexpr Duration kCleanupInterval = 2s;

// The cleanup that the janitor does without being asked.
class PeriodicCleanup {
 public:
  explicit PeriodicCleanup(CleanupContext cleanup) : cleanup_(std::move(cleanup)) {}

  CleanupContext& cleanup() { return cleanup_; }

  Result<> update_inventory() {
    INSPAN_CHECK(sync_inventory(cleanup_));
    if (is_counted_) return {};
    INSPAN_CHECK(count_live_logs(cleanup_));
    is_counted_ = true;
    cleanup_.budget.logs.on_all_counted();
    return {};
  }

  // Runs each action that is due, and returns whether there is more to do at once. An action that fails does not stop
  // the others, and on a full disk they go on with the inventory as it last was.
  bool run_once(Result<>& outcome) {
    if (!is_counted_ || cleanup_.status.paused) return false;
    bool more = false;
    for (const Result<bool>& step :
         {trim_logs(cleanup_), expire_logs(cleanup_), expire_history(cleanup_), pruner_.step(cleanup_)}) {
      more |= step.value_or(false);
      if (!step) outcome = fail(step.error());
    }
    if (late_logs_.is_due()) {
      if (Result<> done = late_logs_.run(1min, [&] { return close_late_logs(cleanup_); }); !done)
        outcome = std::move(done);
    }
    if (const Result<bool> swept = sweep_if_due(); !swept) outcome = fail(swept.error());
    return more;
  }

 private:
  // A sweep that a backup puts off stays due.
  Result<bool> sweep_if_due() {
    if (!sweeps_.is_due()) return false;
    const Duration pause = std::clamp<Duration>(cleanup_.settings.files_retention / 4, 1s, 1h);
    return unless_files_are_held(cleanup_.store, cleanup_.state,
                                 [&] { return sweeps_.run(pause, [&] { return sweep_files(cleanup_); }); });
  }

  CleanupContext cleanup_;
  bool is_counted_ = false;
  HistoryPruner pruner_;
  Throttle late_logs_;
  Throttle sweeps_;
};

}  // namespace

Result<> Throttle::run(Duration pause, const std::function<Result<>()>& action) {
  const auto began = os::Steady::now();
  Result<> outcome = action();
  const auto ended = os::Steady::now();
  due_ = ended + std::max<os::Steady::duration>(pause, 9 * (ended - began));
  return outcome;
}

Result<> CleanupContext::commit(std::function<Result<>(Step&)> change) const {
  return engine.commit_and_wait(std::move(change), [this] { return stopping.load(); });
}

Result<> CleanupContext::announce(std::vector<Loss> losses) const {
  if (losses.empty()) return {};
  return commit([all = std::move(losses)](Step& step) -> Result<> {
    for (const Loss& loss : all) INSPAN_CHECK(announce_loss(step, loss));
    return {};
  });
}

Result<> CleanupContext::record_in_inventory(const std::vector<store::InventoryItem>& removed,
                                             const std::vector<store::InventoryItem>& postponed) {
  const Result<> noted = inventory.transaction([&]() -> Result<> {
    for (const store::InventoryItem& item : removed) INSPAN_CHECK(inventory.remove(item));
    for (const store::InventoryItem& item : postponed) INSPAN_CHECK(inventory.put(item));
    return {};
  });
  INSPAN_CHECK(noted);
  budget.logs.set_ended(inventory.sizes(store::RetentionArea::logs));
  return {};
}

void Janitor::start() {
  thread_ = std::thread([this] { run(); });
}

void Janitor::stop() {
  stopping_ = true;
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void Janitor::wake() {
  if (!is_woken_.exchange(true)) mailbox_.put(std::nullopt);
}

void Janitor::drop(const std::vector<control::DroppedSnapshot>& snapshots) {
  if (snapshots.empty()) return;
  const std::scoped_lock lock(dropped_mutex_);
  dropped_.insert(dropped_.end(), snapshots.begin(), snapshots.end());
}

std::vector<control::DroppedSnapshot> Janitor::take_dropped() {
  const std::scoped_lock lock(dropped_mutex_);
  return std::exchange(dropped_, {});
}

void Janitor::post(Task task) {
  if (++waiting_tasks_ <= kMaxWaitingTasks) return mailbox_.put(std::move(task));
  --waiting_tasks_;
  task.done(fail(ErrorKind::unavailable, "the server has too much to delete just now; try again in a minute"));
}

void Janitor::make_room(const std::string& user, Bytes wanted, std::function<void()> then) {
  post({[user, wanted](CleanupContext& cleanup) { return evict_uploads(cleanup, user, wanted); },
        [then = std::move(then)](const Result<>& /*unused*/) { then(); }});
}

void Janitor::run() {
  std::optional<PeriodicCleanup> periodic;
  const auto prepare = [&]() -> Result<> {
    if (!periodic) {
      INSPAN_TRY(inventory, store::Inventory::open(uses_.store));
      periodic.emplace(CleanupContext{uses_, state_, std::move(inventory), stopping_});
    }
    return periodic->update_inventory();
  };
  bool was_failing = false;
  Throttle snapshot_removals;
  for (bool more = true; const auto tasks = mailbox_.take(1, more ? Duration() : kCleanupInterval);) {
    is_woken_ = false;
    const Result<> prepared = prepare();
    Result<> outcome = prepared;
    more = periodic && periodic->run_once(outcome);
    if (periodic && !uses_.status.paused && snapshot_removals.is_due()) {
      if (const std::vector<control::DroppedSnapshot> dropped = take_dropped(); !dropped.empty()) {
        const Result<bool> removed = unless_files_are_held(uses_.store, state_, [&] {
          return snapshot_removals.run({}, [&] { return remove_snapshots(periodic->cleanup(), dropped); });
        });
        if (!removed.value_or(false)) drop(dropped);
        if (!removed) outcome = fail(removed.error());
      }
    }
    for (const std::optional<Task>& task : *tasks) {
      if (!task) continue;
      task->done(prepared.and_then([&]() -> Result<> {
        if (!uses_.status.paused) return task->work(periodic->cleanup());
        return fail(ErrorKind::conflict, "nothing is deleted while the cluster is paused after a restore");
      }));
      --waiting_tasks_;
    }
    if (!outcome && !was_failing && !stopping_)
      log::warn("old logs, files or history stay for now: {}", outcome.error().message);
    was_failing = !outcome;
  }
}

}  // namespace inspan::server
