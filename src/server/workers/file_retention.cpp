// Counts uploads and outputs, and deletes them. Outputs go only when they expire or are purged, never to make room.
#include <algorithm>
#include <deque>
#include <limits>
#include <utility>

#include "base/os/clock.h"
#include "base/os/log.h"
#include "base/text/text.h"
#include "core/control/recovery/snapshots.h"
#include "protocol/bundle/repacking.h"
#include "server/store/history.h"
#include "server/store/runs.h"
#include "server/workers/cleanup.h"
#include "server/workers/file_store.h"

namespace inspan::server {
namespace {

// Each bundle is counted as so much larger. That bounds the number of bundles, and so of the runs that history must
// keep for them.
constexpr Bytes kBundleOverhead = kKilobyte * 16;

constexpr int kBundleUseBatchSize = 200;

// The bundles that live runs need, by blob store and hash, each with one of its users.
using Needed = std::map<std::pair<std::string, std::string>, std::string>;

struct OwnedBundle {
  std::string store_name;
  bundle::StoredBundle kept;
  std::string user;
};

Result<Needed> needed_by_live_runs(CleanupContext& cleanup) {
  Needed needed;
  INSPAN_TRY(ids, store::live_runs_with_files(cleanup.state));
  for (const RunId id : ids) {
    INSPAN_TRY(run, store::load_run(cleanup.state, id));
    const Submission& submission = *run.submission;
    std::vector<std::string> uploads = bundles_of(submission.origin.uploads);
    if (const auto& serving = run.state.serving; serving && serving->fallback)
      std::ranges::move(bundles_of(serving->fallback->origin.uploads), std::back_inserter(uploads));
    for (const std::string& hash : uploads)
      needed[{store::uploads_store_name(submission.project), hash}] = submission.user;
    for (const std::string& hash : control::snapshot_bundles(run.state))
      needed[{store::outputs_store_name(submission.project), hash}] = submission.user;
    if (!submission.spec.dev) continue;
    INSPAN_TRY(earlier, store::previous_dev_attempts(cleanup.state, submission));
    if (earlier.saved)
      needed[{store::outputs_store_name(submission.project), *earlier.saved->progress.ending->outputs}] =
          submission.user;
  }
  return needed;
}

// Takes uses of bundles that are gone off the inventory, and records the loss of those that were outputs.
Result<> drop_uses(CleanupContext& cleanup, const std::vector<store::BundleUse>& uses) {
  std::vector<Loss> losses;
  for (const store::BundleUse& use : uses) {
    if (!use.is_upload()) losses.push_back({Loss::Kind::outputs_deleted, use.key, expiry_text(cleanup.settings)});
  }
  INSPAN_CHECK(cleanup.announce(std::move(losses)));
  return cleanup.inventory.transaction([&]() -> Result<> {
    for (const store::BundleUse& use : uses) INSPAN_CHECK(cleanup.inventory.remove(use));
    return {};
  });
}

// Sweeps a blob store, tells the budget what is left, and returns the bundles that are left.
Result<std::vector<OwnedBundle>> sweep_and_count(CleanupContext& cleanup, const std::string& store_name,
                                                 const Needed& needed, Time cutoff) {
  DiskBudget& budget = cleanup.budget;
  const bundle::Store files = cleanup.store.files(store_name);
  const std::int64_t number = budget.files.begin_sweep();
  INSPAN_TRY(census, files.sweep(cutoff, [&] { return cleanup.stopping.load(); }));
  INSPAN_TRY(owners, cleanup.inventory.owners_in(store_name));
  std::map<std::string, std::string> pinned;
  for (const bundle::Pin& pin : budget.pins.of(files.name())) pinned[pin.bundle] = pin.user;

  std::vector<OwnedBundle> all;
  SizeByUser sizes;
  for (bundle::StoredBundle& kept : census.bundles) {
    std::string user = pinned.contains(kept.hash) ? pinned.at(kept.hash) : "";
    if (const auto live = needed.find({store_name, kept.hash}); live != needed.end()) user = live->second;
    if (const auto owner = owners.extract(kept.hash)) user = owner.mapped();
    sizes[user] += kept.size += kBundleOverhead;
    all.push_back({store_name, std::move(kept), std::move(user)});
  }
  budget.files.end_sweep(store_name, number, std::move(sizes), census.loose);

  // The entries that remain in `owners` are those of bundles that are gone.
  std::vector<store::BundleUse> stale;
  while (!owners.empty() && !cleanup.stopping) {
    INSPAN_TRY(uses, cleanup.inventory.uses_of(store_name, owners.begin()->first, kBundleUseBatchSize));
    if (std::ssize(uses) < kBundleUseBatchSize) owners.erase(owners.begin());
    stale.insert(stale.end(), uses.begin(), uses.end());
    if (std::ssize(stale) >= kBundleUseBatchSize || owners.empty())
      INSPAN_CHECK(drop_uses(cleanup, std::exchange(stale, {})));
  }
  return all;
}

// Returns the uploads that may be deleted, by user, with the least recently used first.
Result<std::map<std::string, std::deque<OwnedBundle>>> spare_uploads(CleanupContext& cleanup) {
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  INSPAN_TRY(blob_store_names, cleanup.store.blob_store_names());
  std::map<std::string, std::deque<OwnedBundle>> by_user;
  for (const std::string& store_name : blob_store_names) {
    if (!store_name.starts_with("uploads/")) continue;
    INSPAN_TRY(bundles, sweep_and_count(cleanup, store_name, needed, Time()));
    const std::vector<bundle::Pin> pins = cleanup.budget.pins.of(cleanup.store.files(store_name).name());
    for (OwnedBundle& each : bundles) {
      if (!needed.contains({store_name, each.kept.hash}) &&
          std::ranges::count(pins, each.kept.hash, &bundle::Pin::bundle) == 0)
        by_user[each.user].push_back(std::move(each));
    }
  }
  for (auto& [user, bundles] : by_user)
    std::ranges::stable_sort(bundles, {}, [](const OwnedBundle& each) { return each.kept.used_at; });
  return by_user;
}

// Chooses the uploads to evict. Those of the user who has the most go first, and nobody loses any for a user who has
// more. Nothing is chosen unless that makes enough room.
std::vector<OwnedBundle> choose_victims(std::map<std::string, std::deque<OwnedBundle>> spare, SizeByUser sizes,
                                        const std::string& user, Bytes wanted, StorageLimits limits) {
  if (check_user_quota(sizes, user, wanted, limits)) return {};
  std::vector<OwnedBundle> victims;
  // The rest of an upload is still to come, so more room is made than its next batch needs.
  while (!check_user_quota(sizes, user, wanted + limits.max_size / 20, limits)) {
    // The empty user name has the uploads that belong to no run any longer.
    const auto rank = [&](const auto& entry) { return std::pair(entry.first.empty(), sizes[entry.first]); };
    const auto largest = std::ranges::max_element(spare, {}, rank);
    if (largest == spare.end()) break;
    if (largest->first.empty() || sizes[largest->first] >= sizes[user]) {
      const OwnedBundle& victim = victims.emplace_back(std::move(largest->second.front()));
      sizes[victim.user] -= victim.kept.size;
      limits.free += victim.kept.size;
      largest->second.pop_front();
      if (!largest->second.empty()) continue;
    }
    spare.erase(largest);
  }
  if (!check_user_quota(sizes, user, wanted, limits)) victims.clear();
  return victims;
}

Result<> evict(CleanupContext& cleanup, const std::vector<OwnedBundle>& victims) {
  std::map<std::string, std::vector<std::string>> by_store;
  std::map<std::pair<std::string, std::string>, Bytes> sizes;  // The sizes by project and user.
  for (const OwnedBundle& victim : victims) {
    by_store[victim.store_name].push_back(victim.kept.hash);
    sizes[{victim.store_name.substr(victim.store_name.find('/') + 1), victim.user}] += victim.kept.size;
  }
  INSPAN_CHECK(remove_bundles(cleanup, by_store));
  INSPAN_CHECK(cleanup.commit([sizes](Step& step) {
    for (const auto& [owner, size] : sizes) {
      control::on_audit_event(
          step.state, {.time = step.now,
                       .kind = "uploads.deleted",
                       .project = owner.first,
                       .message = fmt::format(
                           "deleted {} that {} had uploaded for runs that have finished, to make room for new files",
                           to_text(size), owner.second.empty() ? "users" : owner.second)});
    }
    return Result<>();
  }));
  for (const auto& [store_name, hashes] : by_store) INSPAN_CHECK(recount(cleanup, store_name));
  return {};
}

Result<std::vector<bundle::Entry>> entries_of(const bundle::Store& files, const std::string& hash) {
  bundle::SizeTally tally = bundle::SizeTally::of_outputs({std::numeric_limits<std::int64_t>::max()});
  return bundle::load(hash, files.reader(), tally);
}

// Returns the id of the run that took a snapshot, as its top folder gives it. Returns nothing for any other bundle.
std::optional<std::string> run_of_snapshot(const bundle::Store& files, const std::string& hash) {
  const auto entries = entries_of(files, hash);
  if (!entries || entries->empty() || !entries->front().path.starts_with(bundle::kSnapshotPrefix)) return std::nullopt;
  const std::string& path = entries->front().path;
  return path.substr(0, path.find('/')).substr(std::string_view(bundle::kSnapshotPrefix).size());
}

// Deletes the snapshots that no run has. An attempt that was given up can leave one, and so can a crash of the server.
Result<> remove_stray_snapshots(CleanupContext& cleanup, const std::string& store_name,
                                const std::vector<OwnedBundle>& bundles) {
  if (!store_name.starts_with("outputs/")) return {};
  const bundle::Store files = cleanup.store.files(store_name);
  std::vector<std::string> stray;
  for (const OwnedBundle& each : bundles) {
    if (!each.user.empty() || each.kept.used_at > os::trusted_now() - bundle::kChunkGracePeriod) continue;
    if (run_of_snapshot(files, each.kept.hash)) stray.push_back(each.kept.hash);
  }
  if (stray.empty()) return {};
  return remove_bundles(cleanup, {{store_name, stray}}).and_then([&](Bytes /*unused*/) {
    return recount(cleanup, store_name);
  });
}

}  // namespace

Result<> sweep_files(CleanupContext& cleanup) {
  const store::Store& store = cleanup.store;
  const Time cutoff = os::trusted_now() - cleanup.settings.files_retention;
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  for (const auto& [bundle, user] : needed) INSPAN_CHECK(store.files(bundle.first).use(bundle.second));
  INSPAN_TRY(blob_store_names, store.blob_store_names());
  Result<> outcome;
  for (const std::string& store_name : blob_store_names) {
    const Result<> swept = sweep_and_count(cleanup, store_name, needed, cutoff).and_then([&](const auto& left) {
      return remove_stray_snapshots(cleanup, store_name, left);
    });
    if (!swept) outcome = swept;
    compact(cleanup, store_name);
  }
  return outcome;
}

Result<> evict_uploads(CleanupContext& cleanup, const std::string& user, Bytes wanted) {
  DiskBudget& budget = cleanup.budget;
  if (!cleanup.evictions.is_due() || check_user_quota(budget.files.sizes(), user, wanted, budget.for_files()))
    return {};
  // Only a search that finds nothing counts against the throttle, since the next one would be the same.
  Throttle throttle;
  std::vector<OwnedBundle> victims;
  Result<> searched = throttle.run({}, [&]() -> Result<> {
    INSPAN_TRY(spare, spare_uploads(cleanup));
    victims = choose_victims(std::move(spare), budget.files.sizes(), user, wanted, budget.for_files());
    return {};
  });
  if (!victims.empty()) return evict(cleanup, victims);
  cleanup.evictions = throttle;
  return searched;
}

Result<Bytes> remove_bundles(CleanupContext& cleanup, const std::map<std::string, std::vector<std::string>>& bundles) {
  Bytes freed;
  if (bundles.empty()) return freed;
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  for (const auto& [store_name, hashes] : bundles) {
    std::vector<std::string> spare;
    for (const std::string& hash : hashes) {
      if (!needed.contains({store_name, hash})) spare.push_back(hash);
    }
    INSPAN_TRY(size, cleanup.store.files(store_name).remove(spare, cleanup.budget.pins));
    freed += size;
  }
  return freed;
}

Result<> remove_snapshots(CleanupContext& cleanup, const std::vector<control::DroppedSnapshot>& snapshots) {
  std::map<std::string, std::vector<std::string>> by_store;
  std::set<std::string> hashes;
  for (const control::DroppedSnapshot& snapshot : snapshots) {
    by_store[store::outputs_store_name(snapshot.project)].push_back(snapshot.bundle);
    hashes.insert(snapshot.bundle);
  }
  // An attempt's pins would otherwise last until its end, which may be weeks away.
  cleanup.budget.pins.release_if(
      [&](const bundle::Pin& pin, Duration /*unused*/) { return hashes.contains(pin.bundle); });
  INSPAN_CHECK(remove_bundles(cleanup, by_store));
  for (const auto& [store_name, bundles] : by_store) {
    compact(cleanup, store_name);
    INSPAN_CHECK(recount(cleanup, store_name));
  }
  return {};
}

Result<Bytes> remove_leftovers(CleanupContext& cleanup, const std::string& project, const std::set<RunId>& purged) {
  const std::string store_name = store::outputs_store_name(project);
  const bundle::Store files = cleanup.store.files(store_name);
  cleanup.budget.pins.release_if([&](const bundle::Pin& pin, Duration /*unused*/) {
    const std::optional<AttemptKey> holder = parse_attempt_key(pin.holder);
    return holder && purged.contains(holder->run);
  });
  std::set<std::string> ids;
  for (const RunId id : purged) ids.insert(to_text(id));
  INSPAN_TRY(census, files.sweep(Time(), [&] { return cleanup.stopping.load(); }));
  INSPAN_TRY(owners, cleanup.inventory.owners_in(store_name));
  std::vector<std::string> roots;
  for (const bundle::StoredBundle& kept : census.bundles) {
    if (!owners.contains(kept.hash) && ids.contains(run_of_snapshot(files, kept.hash).value_or("")))
      roots.push_back(kept.hash);
  }
  // Nothing says whose a loose chunk is, so each is removed as if it were a bundle's root. A delivery that is under way
  // has pinned its bundle, and so keeps its chunks.
  INSPAN_CHECK(cleanup.store.blobs(store_name)->each_chunk([&](const std::string& hash) {
    if (census.loose.contains(bundle::digest_of(hash))) roots.push_back(hash);
    return true;
  }));
  return remove_bundles(cleanup, {{store_name, roots}});
}

std::set<std::string> chunks_of(const bundle::Store& files, const std::string& hash) {
  std::set<std::string> chunks;
  for (const bundle::Entry& entry : entries_of(files, hash).value_or(std::vector<bundle::Entry>()))
    chunks.insert(entry.chunks.begin(), entry.chunks.end());
  return chunks;
}

void compact(CleanupContext& cleanup, const std::string& store_name, const std::set<std::string>& scrubbed) {
  if (cleanup.store.is_shared()) return;
  const Result<> repacked =
      bundle::repack(cleanup.store.files(store_name).name(), scrubbed, [&] { return cleanup.stopping.load(); });
  // The deletion itself has succeeded, and the next one repacks what this one could not.
  if (!repacked) log::warn("deleted files take disk space for now: {}", repacked.error().message);
}

Result<> recount(CleanupContext& cleanup, const std::string& store_name) {
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  return sweep_and_count(cleanup, store_name, needed, Time()).map([](const std::vector<OwnedBundle>& /*unused*/) {});
}

}  // namespace inspan::server
