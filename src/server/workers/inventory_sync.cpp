// Keeps the janitor's inventory up to date with the state database.
#include <algorithm>
#include <tuple>

#include "core/control/recovery/snapshots.h"
#include "server/store/history.h"
#include "server/store/runs.h"
#include "server/workers/cleanup.h"

namespace inspan::server {
namespace {

using store::InventoryItem;

constexpr int kInventoryBatchSize = 500;

// A submission that is refused leaves a pin that no run releases, so such pins time out.
constexpr Duration kUploadPinTimeout = std::chrono::minutes(5);

// Outputs that a node delivers again after their attempt's end also leave a pin that nothing releases.
constexpr Duration kOutputPinTimeout = std::chrono::days(1);

// One transaction of the inventory, with the logs to close and the pins to release once it has been committed.
struct InventoryBatch {
  CleanupContext& cleanup;
  std::vector<AttemptKey> closed;
  std::vector<bundle::Pin> submitted;

  Result<> take_run(const store::RunSummary& run) const {
    // A child run has its parent's uploads, so they are not recorded again.
    for (const Upload& upload : run.origin.parent || run.state.purged_at ? std::vector<Upload>() : run.origin.uploads)
      INSPAN_CHECK(cleanup.inventory.put(
          store::BundleUse{{run.id}, store::uploads_store_name(run.project), upload.bundle, run.user}));
    if (!run.state.finished_at) return {};
    // The snapshots that a finished run keeps are recorded like uploads, since no attempt has them as its outputs.
    for (const std::string& hash : run.state.purged_at ? std::set<std::string>() : control::snapshot_bundles(run.state))
      INSPAN_CHECK(
          cleanup.inventory.put(store::BundleUse{{run.id}, store::outputs_store_name(run.project), hash, run.user}));
    return cleanup.inventory.put(
        InventoryItem{InventoryItem::Kind::run, {run.id}, run.user, *run.state.finished_at, run.size});
  }

  Result<> take_log(const Attempt& attempt, const std::string& user, Time ended_at) {
    INSPAN_TRY(size, cleanup.store.logs()->size_of(attempt.key));
    const bool is_there = size > Bytes() || cleanup.budget.logs.is_open(attempt.key);
    closed.push_back(attempt.key);
    if (!is_there) return {};
    return cleanup.inventory.put(
        InventoryItem{InventoryItem::Kind::log, attempt.key, user, ended_at, size + LogBudget::kOverhead});
  }

  Result<> take_runs(RunId& cursor) {
    INSPAN_TRY(runs, store::summaries_after(cleanup.state, cursor, kInventoryBatchSize));
    for (const store::RunSummary& run : runs) {
      INSPAN_CHECK(take_run(run));
      for (const Upload& upload : run.origin.parent ? std::vector<Upload>() : run.origin.uploads)
        submitted.push_back({cleanup.store.uploads(run.project).name(), upload.bundle, "", run.user});
      cursor = run.id;
    }
    return {};
  }

  Result<> take_endings(std::int64_t& cursor) {
    INSPAN_TRY(endings, store::ended_attempts_after(cleanup.state, cursor, kInventoryBatchSize));
    for (const store::EndedAttempt& ended : endings) {
      const Attempt& attempt = ended.attempt;
      INSPAN_TRY(owner, store::owner_of(cleanup.state, attempt.key.run));
      INSPAN_CHECK(take_log(attempt, owner.user, ended.heard_at));
      if (const auto& outputs = attempt.progress.ending->outputs; outputs && attempt.outputs_loss.empty())
        INSPAN_CHECK(cleanup.inventory.put(
            store::BundleUse{attempt.key, store::outputs_store_name(owner.project), *outputs, owner.user}));
      cursor = ended.ending;
    }
    return {};
  }

  Result<> take_events(std::int64_t& cursor) const {
    INSPAN_TRY(events, store::event_summaries_after(cleanup.state, cursor, kInventoryBatchSize));
    std::map<std::pair<AttemptKey, std::string>, InventoryItem> blocks;
    std::set<RunId> finished;
    for (const store::EventSummary& event : events) {
      const AttemptKey key = InventoryItem::key_of_block(event.id);
      InventoryItem& block = blocks[{key, event.user}];
      block = {InventoryItem::Kind::events, key, event.user, event.time, block.size + event.size};
      const bool is_news = event.finished && finished.insert(*event.finished).second;
      INSPAN_TRY(run, is_news ? store::summary_of(cleanup.state, *event.finished) : std::nullopt);
      if (run) INSPAN_CHECK(take_run(*run));
      cursor = event.id;
    }
    for (const auto& [key, block] : blocks) INSPAN_CHECK(cleanup.inventory.add(block));
    return {};
  }

  Result<> commit(const std::function<Result<>()>& work) {
    INSPAN_CHECK(cleanup.inventory.transaction([&] { return cleanup.state.transaction(work); }));
    DiskBudget& budget = cleanup.budget;
    budget.logs.set_ended(cleanup.inventory.sizes(store::RetentionArea::logs), closed);
    for (const bundle::Pin& pin : submitted) budget.pins.release(pin);
    std::ranges::sort(closed);
    budget.pins.release_if([&](const bundle::Pin& pin, Duration age) {
      const std::optional<AttemptKey> holder = parse_attempt_key(pin.holder);
      return holder ? std::ranges::binary_search(closed, *holder) || age > kOutputPinTimeout : age > kUploadPinTimeout;
    });
    return {};
  }
};

}  // namespace

Result<> sync_inventory(CleanupContext& cleanup) {
  INSPAN_TRY(stored, cleanup.inventory.cursor());
  INSPAN_TRY(run, store::last_run(cleanup.state));
  INSPAN_TRY(ending, store::last_ending(cleanup.state));
  INSPAN_TRY(event, store::last_event(cleanup.state));
  // The cursor is clamped, since the inventory is ahead of a state database that has been put back to an earlier time.
  store::Inventory::Cursor cursor{std::min(stored.run, run), std::min(stored.ending, ending),
                                  std::min(stored.event, event)};
  while (cursor != stored || cursor.run < run || cursor.ending < ending || cursor.event < event) {
    if (cleanup.stopping) return fail(ErrorKind::unavailable, "the server is stopping");
    InventoryBatch batch{cleanup};
    const Result<> committed = batch.commit([&]() -> Result<> {
      INSPAN_CHECK(batch.take_runs(cursor.run));
      INSPAN_CHECK(batch.take_endings(cursor.ending));
      INSPAN_CHECK(batch.take_events(cursor.event));
      return cleanup.inventory.move_to(cursor);
    });
    INSPAN_CHECK(committed);
    if (std::exchange(stored, cursor) == cursor) break;
  }
  return {};
}

Result<> count_live_logs(CleanupContext& cleanup) {
  LogBudget& budget = cleanup.budget.logs;
  budget.set_ended(cleanup.inventory.sizes(store::RetentionArea::logs));
  INSPAN_TRY(ids, store::live_run_ids(cleanup.state));
  for (const RunId id : ids) {
    if (cleanup.stopping) return fail(ErrorKind::unavailable, "the server is stopping");
    INSPAN_TRY(run, store::load_run(cleanup.state, id));
    for (const Attempt& attempt : run.jobs) {
      if (!attempt.live()) continue;
      INSPAN_TRY(size, cleanup.store.logs()->size_of(attempt.key));
      if (size > Bytes() && !budget.is_open(attempt.key)) budget.set_open(attempt.key, run.submission->user, size);
    }
  }
  return {};
}

Result<> close_late_logs(CleanupContext& cleanup) {
  InventoryBatch batch{cleanup};
  return batch.commit([&]() -> Result<> {
    for (const AttemptKey& key : cleanup.budget.logs.open_logs()) {
      INSPAN_TRY(attempt, store::find_attempt(cleanup.state, key));
      if (attempt && attempt->live()) continue;
      INSPAN_TRY(owner, store::owner_of(cleanup.state, key.run));
      INSPAN_CHECK(batch.take_log(attempt.value_or(Attempt{key}), owner.user, os::now()));
    }
    return {};
  });
}

}  // namespace inspan::server
