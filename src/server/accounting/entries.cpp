// Times are Unix milliseconds. A blob holds the doubles of a type in core/model/usage.h, or of a list of GpuHours, in
// order and little-endian. So those types' fields are part of the format. Trailing doubles that are zero are left out.
#include "server/accounting/entries.h"

#include <algorithm>
#include <map>
#include <utility>

namespace inspan::accounting {
namespace {

using store::Database;
using store::Row;

static_assert(std::endian::native == std::endian::little);

constexpr auto kMigrations = std::to_array<std::string_view>({R"(
-- How far it has taken in the state database.
CREATE TABLE progress (
  ending INTEGER NOT NULL,
  spell INTEGER NOT NULL,
  nodes_until INTEGER NOT NULL,
  merged_until INTEGER NOT NULL
) STRICT;
INSERT INTO progress VALUES (0, 0, 0, 0);

CREATE TABLE live_attempts (
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  booked_until INTEGER NOT NULL,
  sampled_until INTEGER NOT NULL, -- by its node's clock
  PRIMARY KEY (run, job, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE jobs (
  period INTEGER NOT NULL,
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  project TEXT NOT NULL,
  user_name TEXT NOT NULL,
  node TEXT NOT NULL,
  fleet TEXT NOT NULL,
  name TEXT NOT NULL,
  first INTEGER NOT NULL,
  last INTEGER NOT NULL,
  tally BLOB NOT NULL,
  gpus BLOB,
  PRIMARY KEY (period, run, job, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX jobs_by_run ON jobs (run);

-- The sums of `jobs`, for each project and, under an empty name, for all.
CREATE TABLE totals (
  dimension INTEGER NOT NULL,
  project TEXT NOT NULL,
  day INTEGER NOT NULL,
  name TEXT NOT NULL,
  tally BLOB NOT NULL,
  PRIMARY KEY (dimension, project, day, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE supplies (
  period INTEGER NOT NULL,
  node TEXT NOT NULL,
  first INTEGER NOT NULL,
  last INTEGER NOT NULL,
  supply BLOB NOT NULL,
  PRIMARY KEY (period, node)
) STRICT, WITHOUT ROWID;
)",
                                                              R"(
-- The bytes that each GPU has in `gpus`.
ALTER TABLE jobs ADD COLUMN gpu_size INTEGER NOT NULL DEFAULT 32;
)"});

template <class Sums>
std::string_view bytes_of(const Sums& sums) {
  return {reinterpret_cast<const char*>(&sums), sizeof(Sums)};
}

// Returns the size of the sums up to their last double that is not zero. The first double is always included.
template <class Sums>
std::size_t stored_size(const Sums& sums) {
  const auto cells = std::bit_cast<std::array<double, sizeof(Sums) / sizeof(double)>>(sums);
  std::size_t count = cells.size();
  while (count > 1 && cells[count - 1] == 0) --count;
  return count * sizeof(double);
}

template <class Sums>
store::Blob blob_of(const Sums& sums) {
  return {bytes_of(sums).substr(0, stored_size(sums))};
}

// Adds to the entry what is already stored for its attempt and period.
Result<> add_stored(Database& db, JobEntry& entry) {
  const AttemptKey& key = entry.key;
  INSPAN_TRY(stored, db.all(INSPAN_JOB_ENTRIES " WHERE period = ? AND run = ? AND job = ? AND number = ?",
                            {entry.period, key.run, key.job, key.number}, job_entry_in));
  for (const JobEntry& earlier : stored) {
    entry.time_range.include(earlier.time_range);
    add_to(entry.tally, earlier.tally);
    add_gpus(entry.gpus, earlier.gpus);
  }
  return {};
}

Result<> put_job(Database& db, const JobEntry& entry) {
  std::size_t gpu_size = sizeof(double);
  for (const GpuHours& gpu : entry.gpus) gpu_size = std::max(gpu_size, stored_size(gpu));
  std::string gpus;
  for (const GpuHours& gpu : entry.gpus) gpus += bytes_of(gpu).substr(0, gpu_size);
  const AttemptKey& key = entry.key;
  const EntryLabels& names = entry.names;
  return db.run(
      "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (period, run, job, number) DO "
      "UPDATE SET first = excluded.first, last = excluded.last, tally = excluded.tally, gpus = excluded.gpus, "
      "gpu_size = excluded.gpu_size",
      {entry.period, key.run, key.job, key.number, names.project, names.user, names.node, names.fleet, names.run,
       entry.time_range.first, entry.time_range.last, blob_of(entry.tally), store::Blob{gpus},
       static_cast<std::int64_t>(gpu_size)});
}

// Recomputes the entry's low-SM hours and cost. Each GPU is judged by its means over the whole entry, so that a job's
// collectives and its start-up do not count against it. Returns the change to the entry's tally, which is negative if
// the job has since got to work.
UsageTotals update_low_sm_sums(JobEntry& entry) {
  double low_sm = 0;
  for (GpuHours& gpu : entry.gpus) {
    const double used = std::max(std::min(gpu.measured, gpu.granted) - gpu.unused, 0.0);
    gpu.low_sm = has_low_sm_activity(gpu.sm) ? std::min(gpu.sm.busy, used) : 0;
    low_sm += gpu.low_sm;
  }
  UsageTotals& tally = entry.tally;
  const double cost = low_sm > 0 ? tally.cost * low_sm / tally.of[kGpus].granted : 0;
  return {.low_sm = low_sm - std::exchange(tally.low_sm, low_sm),
          .low_sm_cost = cost - std::exchange(tally.low_sm_cost, cost)};
}

// Merges a day's hourly entries into daily ones. It reads one hour at a time, which bounds the memory.
Result<> merge_day(Database& db, Time day) {
  for (Time hour = day + kHour; hour < day + kDay; hour += kHour) {
    INSPAN_TRY(jobs, db.all(INSPAN_JOB_ENTRIES " WHERE period = ?", {hour}, job_entry_in));
    INSPAN_TRY(nodes, db.all(INSPAN_NODE_ENTRIES " WHERE period = ?", {hour}, node_entry_in));
    INSPAN_CHECK(db.run("DELETE FROM jobs WHERE period = ?", {hour}));
    INSPAN_CHECK(db.run("DELETE FROM supplies WHERE period = ?", {hour}));
    for (JobEntry& entry : jobs) {
      entry.period = day;
      INSPAN_CHECK(reinsert_entry(db, std::move(entry)));
    }
    for (NodeEntry& entry : nodes) {
      entry.period = day;
      INSPAN_CHECK(add_node(db, std::move(entry)));
    }
  }
  return {};
}

}  // namespace

store::Format format() {
  return {"ledger", 0x696e7333, kMigrations};
}

double TimeRange::part_within(Time since, Time until) const {
  if (last <= first) return since <= first && first < until ? 1 : 0;
  return in_hours(std::max(std::min(last, until) - std::max(first, since), Duration())) / in_hours(last - first);
}

void add_gpus(std::vector<GpuHours>& sums, const std::vector<GpuHours>& more, double factor) {
  for (GpuHours each : more) {
    const double index = std::exchange(each.index, 0);
    const auto same = std::ranges::find(sums, index, &GpuHours::index);
    add_to(same == sums.end() ? sums.emplace_back(GpuHours{index}) : *same, each, factor);
  }
}

const std::string& EntryLabels::of(Dimension dimension) const {
  return *std::array{&project, &user, &node, &fleet}.at(static_cast<std::size_t>(dimension));
}

Result<JobEntry> job_entry_in(const Row& row) {
  JobEntry entry{row.time(0),
                 {row.run(1), static_cast<int>(row.number(2)), static_cast<int>(row.number(3))},
                 {row.text(4), row.text(5), row.text(6), row.text(7), row.text(8)},
                 {row.time(9), row.time(10)},
                 sums_in<UsageTotals>(row.bytes(11))};
  const auto gpu_size = static_cast<std::size_t>(row.number(13));
  for (std::string_view rest = row.bytes(12); gpu_size > 0 && rest.size() >= gpu_size; rest.remove_prefix(gpu_size))
    entry.gpus.push_back(sums_in<GpuHours>(rest.substr(0, gpu_size)));
  return entry;
}

Result<NodeEntry> node_entry_in(const Row& row) {
  return NodeEntry{row.time(0), row.text(1), {row.time(2), row.time(3)}, sums_in<CapacityTotals>(row.bytes(4))};
}

Result<> add_jobs(Database& db, const std::vector<JobEntry>& entries) {
  std::map<std::tuple<int, std::string, Time, std::string>, UsageTotals> totals;
  for (const JobEntry& entry : entries) {
    JobEntry whole = entry;
    INSPAN_CHECK(add_stored(db, whole));
    UsageTotals added = update_low_sm_sums(whole);
    add_to(added, entry.tally);
    INSPAN_CHECK(put_job(db, whole));
    for (const Dimension dimension : {Dimension::project, Dimension::user, Dimension::node, Dimension::fleet}) {
      for (const std::string& project : {entry.names.project, std::string()}) {
        add_to(totals[{static_cast<int>(dimension), project, start_of(entry.period, kDay), entry.names.of(dimension)}],
               added);
      }
    }
  }
  for (auto& [key, tally] : totals) {
    const auto& [dimension, project, day, name] = key;
    INSPAN_TRY(stored, db.text("SELECT tally FROM totals WHERE dimension = ? AND project = ? AND day = ? AND name = ?",
                               {dimension, project, day, name}));
    add_to(tally, sums_in<UsageTotals>(stored.value_or("")));
    INSPAN_CHECK(
        db.run("INSERT INTO totals VALUES (?, ?, ?, ?, ?) ON CONFLICT (dimension, project, day, name) DO UPDATE SET "
               "tally = excluded.tally",
               {dimension, project, day, name, blob_of(tally)}));
  }
  return {};
}

Result<> reinsert_entry(Database& db, JobEntry entry) {
  return add_stored(db, entry).and_then([&] { return put_job(db, entry); });
}

Result<> add_node(Database& db, NodeEntry entry) {
  INSPAN_TRY(stored,
             db.all(INSPAN_NODE_ENTRIES " WHERE period = ? AND node = ?", {entry.period, entry.node}, node_entry_in));
  for (const NodeEntry& earlier : stored) {
    entry.time_range.include(earlier.time_range);
    add_to(entry.supply, earlier.supply);
  }
  return db.run(
      "INSERT INTO supplies VALUES (?, ?, ?, ?, ?) ON CONFLICT (period, node) DO UPDATE SET first = excluded.first, "
      "last = excluded.last, supply = excluded.supply",
      {entry.period, entry.node, entry.time_range.first, entry.time_range.last, blob_of(entry.supply)});
}

Result<bool> compact_ledger(Database& db, Time now) {
  const Time due = start_of(now - kHourlyRetention, kDay);
  INSPAN_TRY(merged_until, db.number("SELECT merged_until FROM progress"));
  if (Time(Duration(merged_until.value_or(0))) >= due) return false;
  INSPAN_TRY(oldest, db.number("SELECT min(period) FROM (SELECT min(period) AS period FROM jobs WHERE period >= ?1"
                               " UNION ALL SELECT min(period) FROM supplies WHERE period >= ?1) AS both_kinds",
                               {merged_until}));
  const Time day = oldest ? start_of(Time(Duration(*oldest)), kDay) : due;
  if (day < due) INSPAN_CHECK(merge_day(db, day));
  for (const char* sql : {"DELETE FROM jobs WHERE period < ?", "DELETE FROM supplies WHERE period < ?",
                          "DELETE FROM totals WHERE day < ?"}) {
    if (day + kDay >= due) INSPAN_CHECK(db.run(sql, {start_of(now - kLedgerRetention, kDay)}));
  }
  return db.run("UPDATE progress SET merged_until = ?", {std::min(day + kDay, due)}).map([] { return true; });
}

}  // namespace inspan::accounting
