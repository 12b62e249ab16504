// Deletes logs and history that have expired, or that are past their caps.
#include <algorithm>
#include <limits>
#include <utility>

#include "base/os/clock.h"
#include "base/os/log.h"
#include "base/text/text.h"
#include "server/store/history.h"
#include "server/store/runs.h"
#include "server/workers/cleanup.h"

namespace inspan::server {
namespace {

using store::InventoryItem;
using store::RetentionArea;

// The batch size bounds what one call asks of the engine.
constexpr int kRetentionBatchSize = 64;

// Deletes a log. A log file that cannot be deleted is skipped with a warning, or it would block all the others for
// ever.
Result<> remove_log(const CleanupContext& cleanup, const AttemptKey& key) {
  Result<> removed = cleanup.store.logs()->remove(key);
  if (removed || cleanup.store.is_shared()) return removed;
  log::warn("{}", removed.error().message);
  return {};
}

Result<> delete_logs(CleanupContext& cleanup, const std::vector<InventoryItem>& logs, const std::string& cause) {
  std::vector<Loss> losses;
  for (const InventoryItem& log : logs) {
    INSPAN_CHECK(remove_log(cleanup, log.key));
    losses.push_back({Loss::Kind::log_deleted, log.key, cause});
  }
  return cleanup.announce(std::move(losses)).and_then([&] { return cleanup.record_in_inventory(logs); });
}

// Returns the first items that together have at least that size.
std::vector<InventoryItem> prefix_covering(std::vector<InventoryItem> items, Bytes size) {
  auto end = items.begin();
  for (; end != items.end() && size > Bytes(); ++end) size -= end->size;
  items.erase(end, items.end());
  return items;
}

// Sorts a batch of history into the items that may be deleted and those that something still depends on, and deletes
// the former.
class PruneBatch {
 public:
  explicit PruneBatch(CleanupContext& cleanup) : cleanup_(cleanup) {}

  // Prunes the items, and returns false if it had to leave some that the ledger has yet to record.
  Result<bool> prune(const std::vector<InventoryItem>& items, const std::string& cause) {
    INSPAN_TRY(last_ending, store::last_ending(cleanup_.state));
    INSPAN_TRY(last_event, store::last_event(cleanup_.state));
    last_ending_ = last_ending;
    first_kept_event_ = std::min(last_event, cleanup_.first_undelivered_event());
    for (const InventoryItem& item : items)
      INSPAN_CHECK(item.kind == InventoryItem::Kind::run ? classify_run(item) : classify_events(item));
    if (awaits_ledger_) cleanup_.accountant.catch_up([](const Result<>& /*unused*/) {});
    if (!removed_.empty()) INSPAN_CHECK(delete_records(cause));
    const Result<> forgotten = cleanup_.inventory.transaction([&]() -> Result<> {
      for (const store::BundleUse& use : uses_) INSPAN_CHECK(cleanup_.inventory.remove(use));
      return {};
    });
    INSPAN_CHECK(forgotten);
    return cleanup_.record_in_inventory(removed_, postponed_).map([&] { return !awaits_ledger_; });
  }

 private:
  Result<> postpone(InventoryItem item) {
    item.since = os::now();
    postponed_.push_back(std::move(item));
    return {};
  }

  Result<> classify_events(const InventoryItem& block) {
    if (block.first_event() + store::kEventsInBlock > first_kept_event_) return postpone(block);
    removed_.push_back(block);
    return {};
  }

  Result<bool> is_in_live_array(const store::RunSummary& run) {
    if (!run.origin.parent) return false;
    INSPAN_TRY(parent, store::summary_of(cleanup_.state, *run.origin.parent));
    if (!parent || parent->state.finished_at) return false;
    return store::load_run(cleanup_.state, parent->id).map([](const Run& live) {
      return live.spec().array.has_value();
    });
  }

  Result<> classify_run(const InventoryItem& item) {
    INSPAN_TRY(run, store::summary_of(cleanup_.state, item.key.run));
    INSPAN_TRY(uses, cleanup_.inventory.uses_by(item.key.run));
    // The run is live again if the state database has been put back to an earlier time.
    if (run && run->state.finished_at) {
      INSPAN_TRY(in_live_array, is_in_live_array(*run));
      const bool has_outputs = !std::ranges::all_of(uses, &store::BundleUse::is_upload);
      const bool ended_last = last_ending_ > 0 && run->last_ending == last_ending_;
      if (in_live_array || has_outputs || ended_last || run->has_live_namesake) return postpone(item);
      if (run->last_ending > cleanup_.accountant.last_recorded_ending()) {
        awaits_ledger_ = true;
        return {};
      }
      INSPAN_TRY(attempts, store::attempts_of(cleanup_.state, run->id));
      for (const Attempt& attempt : attempts) {
        INSPAN_CHECK(remove_log(cleanup_, attempt.key));
        removed_.push_back({InventoryItem::Kind::log, attempt.key, item.user});
      }
      runs_[{run->project, run->user}].push_back(std::move(*run));
    }
    uses_.insert(uses_.end(), uses.begin(), uses.end());
    removed_.push_back(item);
    return {};
  }

  Result<> delete_records(const std::string& cause) {
    return cleanup_.commit([runs = runs_, items = removed_, cause](Step& step) -> Result<> {
      const auto announce = [&](const std::optional<std::string>& project, const std::string& what) {
        control::on_audit_event(step.state, {.time = step.now,
                                             .kind = "history.pruned",
                                             .project = project,
                                             .message = fmt::format("{}: {}", what, cause)});
      };
      for (const auto& [owner, own] : runs) {
        for (const store::RunSummary& run : own) INSPAN_CHECK(store::delete_run(step.db, run.id));
        announce(owner.first,
                 fmt::format("deleted {} of {}, up to {} (id {}), with their logs",
                             counted(std::ssize(own), "finished run"), owner.second, own.back().name, own.back().id));
      }
      std::int64_t last = 0;
      for (const InventoryItem& item : items) {
        if (item.kind != InventoryItem::Kind::events) continue;
        const std::int64_t first = item.first_event();
        INSPAN_CHECK(store::delete_events(step.db, item.user, first, first + store::kEventsInBlock - 1));
        last = std::max(last, first + store::kEventsInBlock - 1);
      }
      if (last > 0) announce(std::nullopt, fmt::format("deleted old events, with ids up to {}", last));
      return {};
    });
  }

  CleanupContext& cleanup_;
  std::int64_t last_ending_ = 0;
  std::int64_t first_kept_event_ = 0;
  bool awaits_ledger_ = false;
  std::vector<InventoryItem> removed_;
  std::vector<InventoryItem> postponed_;
  std::vector<store::BundleUse> uses_;
  // The runs to delete, by project and user.
  std::map<std::pair<std::string, std::string>, std::vector<store::RunSummary>> runs_;
};

}  // namespace

Result<bool> trim_logs(CleanupContext& cleanup) {
  DiskBudget& budget = cleanup.budget;
  const std::optional<LogOverage> overage = budget.logs.overage(budget.for_logs());
  if (!overage) return false;
  INSPAN_TRY(ended, cleanup.inventory.oldest(RetentionArea::logs, overage->user, Time::max(), kRetentionBatchSize));
  if (!ended.empty()) {
    INSPAN_CHECK(delete_logs(cleanup, prefix_covering(std::move(ended), overage->excess), overage->cause));
    return true;
  }
  const std::optional<AttemptKey> largest = budget.logs.largest_open_log(overage->user);
  if (largest) INSPAN_CHECK(cleanup.logs.cut(*largest, overage->excess, overage->cause));
  return largest.has_value();
}

Result<bool> expire_logs(CleanupContext& cleanup) {
  const std::optional<Duration>& retention = cleanup.settings.log_retention;
  if (!retention) return false;
  const Time cutoff = os::trusted_now() - *retention;
  INSPAN_TRY(old, cleanup.inventory.oldest(RetentionArea::logs, std::nullopt, cutoff, kRetentionBatchSize));
  if (old.empty()) return false;
  std::vector<InventoryItem> expired;
  std::vector<InventoryItem> postponed;
  for (InventoryItem& log : old) {
    INSPAN_TRY(run, store::summary_of(cleanup.state, log.key.run));
    if (run) log.since = run->state.finished_at.value_or(os::now());
    (log.since < cutoff ? expired : postponed).push_back(log);
  }
  INSPAN_CHECK(delete_logs(cleanup, expired,
                           fmt::format("the server keeps a log for {} after its run ends", to_text(*retention))));
  return cleanup.record_in_inventory({}, postponed).map([] { return true; });
}

Result<bool> expire_history(CleanupContext& cleanup) {
  const std::optional<Duration>& retention = cleanup.settings.history_retention;
  if (!retention) return false;
  INSPAN_TRY(old, cleanup.inventory.oldest(RetentionArea::history, std::nullopt, os::trusted_now() - *retention,
                                           kRetentionBatchSize));
  if (old.empty()) return false;
  return PruneBatch(cleanup).prune(
      old, fmt::format("the server keeps history for {} (history.retention)", to_text(*retention)));
}

Result<bool> HistoryPruner::step(CleanupContext& cleanup) {
  const auto began = os::Steady::now();
  const Bytes cap = cleanup.budget.for_history();
  const SizeByUser sizes = cleanup.inventory.sizes(RetentionArea::history);
  if (!is_under_way_ && (began < due_ || sum_of(sizes) <= cap)) return false;
  if (!std::exchange(is_under_way_, true)) began_at_ = os::now();

  // A pass goes some way below the cap, so that passes are few. A user within an equal share loses nothing.
  const Bytes goal = cap - cap / 10;
  const Bytes excess = sum_of(sizes) - goal;
  std::optional<std::string> largest;
  const Bytes share = goal / std::max<std::int64_t>(std::ssize(sizes), 1);
  Bytes most = share;
  for (const auto& [user, size] : sizes) {
    if (size > most && !exhausted_.contains(user)) std::tie(largest, most) = std::pair(user, size);
  }
  if (excess <= Bytes() || !largest) {
    // The next pass would look again at all that this one had to leave.
    due_ = exhausted_.empty() ? began : began + 9 * spent_;
    exhausted_.clear();
    spent_ = {};
    is_under_way_ = false;
    return false;
  }
  INSPAN_TRY(oldest, cleanup.inventory.oldest(RetentionArea::history, largest, began_at_, kRetentionBatchSize));
  const std::string cause = fmt::format("history may take {} (history.max_size), and {} had the most", to_text(cap),
                                        largest->empty() ? "the cluster itself" : *largest);
  INSPAN_TRY(went_on, oldest.empty()
                          ? false
                          : PruneBatch(cleanup).prune(prefix_covering(oldest, std::min(excess, most - share)), cause));
  if (!went_on) exhausted_.insert(*largest);
  spent_ += os::Steady::now() - began;
  return true;
}

}  // namespace inspan::server
