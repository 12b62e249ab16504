// Counts uploads and outputs, and deletes them. Outputs go only when they expire or are purged, never to make room.
#include <algorithm>
#include <deque>
#include <utility>

#include "base/os/clock.h"
#include "base/text/text.h"
#include "server/store/history.h"
#include "server/store/runs.h"
#include "server/workers/cleanup.h"

namespace inspan::server {
namespace {

// Each bundle is counted as so much larger. That bounds the number of bundles, and so of the runs that history must
// keep for them.
constexpr Bytes kOverhead = kKilobyte * 16;

constexpr int kAtOnce = 200;

// The bundles that live runs need, by blob store and hash, each with one of its users.
using Needed = std::map<std::pair<std::string, std::string>, std::string>;

struct OwnedBundle {
  std::string shelf;
  bundle::KeptBundle kept;
  std::string user;
};

Result<Needed> needed_by_live_runs(Cleanup& cleanup) {
  Needed needed;
  INSPAN_TRY(ids, store::live_runs_with_files(cleanup.state));
  for (const RunId id : ids) {
    INSPAN_TRY(run, store::load_run(cleanup.state, id));
    const Submission& submission = *run.submission;
    std::vector<std::string> uploads = bundles_of(submission.origin.uploads);
    if (const auto& serving = run.state.serving; serving && serving->fallback)
      std::ranges::move(bundles_of(serving->fallback->origin.uploads), std::back_inserter(uploads));
    for (const std::string& hash : uploads) needed[{store::uploads_shelf(submission.project), hash}] = submission.user;
    if (!submission.spec.dev) continue;
    INSPAN_TRY(earlier, store::earlier_work(cleanup.state, submission));
    if (earlier.saved)
      needed[{store::outputs_shelf(submission.project), *earlier.saved->progress.ending->outputs}] = submission.user;
  }
  return needed;
}

// Takes uses of bundles that are gone off the inventory, and records the loss of those that were outputs.
Result<> drop_uses(Cleanup& cleanup, const std::vector<store::BundleUse>& uses) {
  std::vector<Loss> losses;
  for (const store::BundleUse& use : uses) {
    if (!use.is_upload())
      losses.push_back({Loss::Kind::outputs_deleted, use.key, expiry_text(cleanup.server.settings)});
  }
  INSPAN_CHECK(cleanup.announce(std::move(losses)));
  return cleanup.inventory.transaction([&]() -> Result<> {
    for (const store::BundleUse& use : uses) INSPAN_CHECK(cleanup.inventory.remove(use));
    return {};
  });
}

// Sweeps a blob store, tells the budget what is left, and returns the bundles that are left.
Result<std::vector<OwnedBundle>> count(Cleanup& cleanup, const std::string& shelf, const Needed& needed, Time cutoff) {
  DiskBudget& budget = cleanup.server.budget;
  const bundle::Store files = cleanup.server.store.files(shelf);
  const std::int64_t number = budget.files.begin_census();
  INSPAN_TRY(census, files.sweep(cutoff, [&] { return cleanup.stopping.load(); }));
  INSPAN_TRY(owners, cleanup.inventory.owners_in(shelf));
  std::map<std::string, std::string> pinned;
  for (const bundle::Pin& pin : budget.pins.of(files.name())) pinned[pin.bundle] = pin.user;

  std::vector<OwnedBundle> all;
  SizeByUser sizes;
  for (bundle::KeptBundle& kept : census.bundles) {
    std::string user = pinned.contains(kept.hash) ? pinned.at(kept.hash) : "";
    if (const auto live = needed.find({shelf, kept.hash}); live != needed.end()) user = live->second;
    if (const auto owner = owners.extract(kept.hash)) user = owner.mapped();
    sizes[user] += kept.size += kOverhead;
    all.push_back({shelf, std::move(kept), std::move(user)});
  }
  budget.files.end_census(shelf, number, std::move(sizes), census.loose);

  // The entries that remain in `owners` are those of bundles that are gone.
  std::vector<store::BundleUse> stale;
  while (!owners.empty() && !cleanup.stopping) {
    INSPAN_TRY(uses, cleanup.inventory.uses_of(shelf, owners.begin()->first, kAtOnce));
    if (std::ssize(uses) < kAtOnce) owners.erase(owners.begin());
    stale.insert(stale.end(), uses.begin(), uses.end());
    if (std::ssize(stale) >= kAtOnce || owners.empty()) INSPAN_CHECK(drop_uses(cleanup, std::exchange(stale, {})));
  }
  return all;
}

// Returns the uploads that may be deleted, by user, with the least recently used first.
Result<std::map<std::string, std::deque<OwnedBundle>>> spare_uploads(Cleanup& cleanup) {
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  INSPAN_TRY(shelves, cleanup.server.store.shelves());
  std::map<std::string, std::deque<OwnedBundle>> by_user;
  for (const std::string& shelf : shelves) {
    if (!shelf.starts_with("uploads/")) continue;
    INSPAN_TRY(bundles, count(cleanup, shelf, needed, Time()));
    const std::vector<bundle::Pin> pins = cleanup.server.budget.pins.of(cleanup.server.store.files(shelf).name());
    for (OwnedBundle& each : bundles) {
      if (!needed.contains({shelf, each.kept.hash}) &&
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
                                        const std::string& user, Bytes wanted, Allowance allowance) {
  if (check_share(sizes, user, wanted, allowance)) return {};
  std::vector<OwnedBundle> victims;
  // The rest of an upload is still to come, so more room is made than its next batch needs.
  while (!check_share(sizes, user, wanted + allowance.max_size / 20, allowance)) {
    // The empty user name has the uploads that belong to no run any longer.
    const auto rank = [&](const auto& entry) { return std::pair(entry.first.empty(), sizes[entry.first]); };
    const auto largest = std::ranges::max_element(spare, {}, rank);
    if (largest == spare.end()) break;
    if (largest->first.empty() || sizes[largest->first] >= sizes[user]) {
      const OwnedBundle& victim = victims.emplace_back(std::move(largest->second.front()));
      sizes[victim.user] -= victim.kept.size;
      allowance.free += victim.kept.size;
      largest->second.pop_front();
      if (!largest->second.empty()) continue;
    }
    spare.erase(largest);
  }
  if (!check_share(sizes, user, wanted, allowance)) victims.clear();
  return victims;
}

Result<> evict(Cleanup& cleanup, const std::vector<OwnedBundle>& victims) {
  std::map<std::string, std::vector<std::string>> by_shelf;
  std::map<std::pair<std::string, std::string>, Bytes> sizes;  // The sizes by project and user.
  for (const OwnedBundle& victim : victims) {
    by_shelf[victim.shelf].push_back(victim.kept.hash);
    sizes[{victim.shelf.substr(victim.shelf.find('/') + 1), victim.user}] += victim.kept.size;
  }
  INSPAN_CHECK(remove_bundles(cleanup, by_shelf));
  INSPAN_CHECK(cleanup.commit([sizes](Step& step) {
    for (const auto& [owner, size] : sizes) {
      step.state.pending.events.push_back(
          {.time = step.now,
           .kind = "uploads.deleted",
           .project = owner.first,
           .message =
               fmt::format("deleted {} that {} had uploaded for runs that have finished, to make room for new files",
                           to_text(size), owner.second.empty() ? "users" : owner.second)});
    }
    return Result<>();
  }));
  for (const auto& [shelf, hashes] : by_shelf) INSPAN_CHECK(recount(cleanup, shelf));
  return {};
}

}  // namespace

Result<> sweep_files(Cleanup& cleanup) {
  const store::Store& store = cleanup.server.store;
  const Time cutoff = os::trusted_now() - cleanup.server.settings.files_retention;
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  for (const auto& [bundle, user] : needed) INSPAN_CHECK(store.files(bundle.first).use(bundle.second));
  INSPAN_TRY(shelves, store.shelves());
  Result<> outcome;
  for (const std::string& shelf : shelves) {
    if (const auto left = count(cleanup, shelf, needed, cutoff); !left) outcome = fail(left.error());
  }
  return outcome;
}

Result<> evict_uploads(Cleanup& cleanup, const std::string& user, Bytes wanted) {
  DiskBudget& budget = cleanup.server.budget;
  if (!cleanup.evictions.is_due() || check_share(budget.files.sizes(), user, wanted, budget.for_files())) return {};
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

Result<Bytes> remove_bundles(Cleanup& cleanup, const std::map<std::string, std::vector<std::string>>& bundles) {
  Bytes freed;
  if (bundles.empty()) return freed;
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  for (const auto& [shelf, hashes] : bundles) {
    std::vector<std::string> spare;
    for (const std::string& hash : hashes) {
      if (!needed.contains({shelf, hash})) spare.push_back(hash);
    }
    INSPAN_TRY(size, cleanup.server.store.files(shelf).remove(spare, cleanup.server.budget.pins));
    freed += size;
  }
  return freed;
}

Result<> recount(Cleanup& cleanup, const std::string& shelf) {
  INSPAN_TRY(needed, needed_by_live_runs(cleanup));
  return count(cleanup, shelf, needed, Time()).map([](const std::vector<OwnedBundle>& /*unused*/) {});
}

}  // namespace inspan::server
