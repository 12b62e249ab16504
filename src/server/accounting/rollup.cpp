#include "server/accounting/rollup.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <set>

#include "base/os/digest.h"
#include "server/accounting/entries.h"

namespace inspan::accounting {
namespace {

using store::Database;

constexpr std::int64_t kRunsPerTransaction = 500;

// Returns the key of a rolled-up entry. The key is a hash of the labels, so sums with the same labels have the same
// key, even when the hours of a day are merged.
AttemptKey key_for(const EntryLabels& names) {
  const std::string digest =
      os::sha256_hex(fmt::format("{}/{}/{}/{}", names.project, names.user, names.node, names.fleet));
  constexpr int kDigits = 7;
  AttemptKey key{kRolledUpRun};
  std::from_chars(&digest[0], &digest[kDigits], key.job, 16);
  std::from_chars(&digest[kDigits], &digest[kDigits] + kDigits, key.number, 16);
  return key;
}

struct UserEntries {
  std::string user;
  std::int64_t entries = 0;
  RunId reached = kRolledUpRun;  // The user's runs up to this id have been rolled up, or are live.
};

// Rolls up the user's next batch of runs. Returns how many entries went into sums, or nothing once the user has no run
// left.
Result<std::optional<std::int64_t>> roll_up_batch(Database& db, UserEntries& owner, const std::set<RunId>& live) {
  INSPAN_TRY(runs, db.run_ids("SELECT DISTINCT run FROM jobs WHERE run > ? AND user_name = ? ORDER BY run LIMIT ?",
                              {owner.reached, owner.user, kRunsPerTransaction}));
  if (runs.empty()) return std::nullopt;
  owner.reached = runs.back();
  std::map<std::pair<Time, AttemptKey>, JobEntry> sums;
  std::int64_t count = 0;
  for (const RunId run : runs) {
    if (live.contains(run)) continue;
    INSPAN_TRY(entries, db.all(INSPAN_JOB_ENTRIES " WHERE run = ?", {run}, job_entry_in));
    INSPAN_CHECK(db.run("DELETE FROM jobs WHERE run = ?", {run}));
    count += std::ssize(entries);
    for (JobEntry& entry : entries) {
      entry.names.run.clear();
      const AttemptKey key = key_for(entry.names);
      JobEntry& sum = sums.try_emplace({entry.period, key}, JobEntry{entry.period, key, entry.names}).first->second;
      sum.time_range.include(entry.time_range);
      add_to(sum.tally, entry.tally);
    }
  }
  for (auto& [key, sum] : sums) INSPAN_CHECK(reinsert_entry(db, std::move(sum)));
  return count;
}

}  // namespace

Result<> roll_up_to(Database& db, std::int64_t max_entries) {
  INSPAN_TRY(count, db.number("SELECT count(*) FROM jobs WHERE run > ?", {kRolledUpRun}));
  if (count <= max_entries) return {};
  INSPAN_TRY(owners, db.all("SELECT user_name, count(*) FROM jobs WHERE run > ? GROUP BY user_name", {kRolledUpRun},
                            [](const store::Row& row) {
                              return Result<UserEntries>(UserEntries{row.text(0), row.number(1)});
                            }));
  INSPAN_TRY(live_runs, db.run_ids("SELECT DISTINCT run FROM live_attempts"));
  const std::set<RunId> live(live_runs.begin(), live_runs.end());
  for (std::int64_t excess = *count - max_entries; excess > 0 && !owners.empty();) {
    const auto largest = std::ranges::max_element(owners, {}, &UserEntries::entries);
    std::optional<std::int64_t> rolled_up;
    INSPAN_CHECK(
        db.transaction([&] { return roll_up_batch(db, *largest, live).map([&](auto done) { rolled_up = done; }); }));
    excess -= rolled_up.value_or(0);
    largest->entries -= rolled_up.value_or(0);
    if (!rolled_up) owners.erase(largest);
  }
  return {};
}

}  // namespace inspan::accounting
