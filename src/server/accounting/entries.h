// The ledger's database, which has an entry for each attempt and each node in each hour, and daily totals.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "core/model/usage.h"
#include "core/policy/sm_activity.h"
#include "server/store/database.h"

namespace inspan::accounting {

inline constexpr Duration kHour = std::chrono::hours(1);
inline constexpr Duration kDay = std::chrono::days(1);
// After this time, a day's hourly entries are merged into one.
inline constexpr Duration kHourlyRetention = std::chrono::days(8);
inline constexpr Duration kLedgerRetention = std::chrono::days(400);

store::Format format();

// Rounds a time down to the start of its hour or its day, in UTC.
inline Time start_of(Time time, Duration step) {
  return time - time.time_since_epoch() % step;
}

// The part of its hour or day that an entry covers. The entry's sums are assumed to be spread evenly over this range.
struct TimeRange {
  Time first = Time::max();
  Time last = Time::min();

  void include(const TimeRange& other) { *this = {std::min(first, other.first), std::max(last, other.last)}; }
  // Returns the fraction of the range that lies between the two times.
  double part_within(Time since, Time until) const;
};

// One GPU's hours in an entry. The ledger stores these doubles in their order, so a new field must go last.
struct GpuHours {
  double index = 0;
  double granted = 0;
  double measured = 0;
  double unused = 0;
  SmHours sm;
  double low_sm = 0;  // As in the entry's `tally`.
};
void add_gpus(std::vector<GpuHours>& sums, const std::vector<GpuHours>& more, double factor = 1);

// What usage is grouped by. The values are stored.
enum class Dimension : std::uint8_t { project, user, node, fleet };

struct EntryLabels {
  std::string project;
  std::string user;
  std::string node;
  std::string fleet;
  std::string run;

  const std::string& of(Dimension dimension) const;
};

// The usage of one attempt in one period, which is an hour or, after merging, a day.
struct JobEntry {
  Time period;
  AttemptKey key;
  EntryLabels names;
  TimeRange time_range;
  UsageTotals tally;
  std::vector<GpuHours> gpus;
};

// The capacity and the cost of one node in one period.
struct NodeEntry {
  Time period;
  std::string node;
  TimeRange time_range;
  CapacityTotals supply;
};

// These queries select the columns that `job_entry_in` and `node_entry_in` read.
#define INSPAN_JOB_ENTRIES                                                                                           \
  "SELECT period, run, job, number, project, user_name, node, fleet, name, first, last, tally, gpus, gpu_size FROM " \
  "jobs"
#define INSPAN_NODE_ENTRIES "SELECT period, node, first, last, supply FROM supplies"
Result<JobEntry> job_entry_in(const store::Row& row);
Result<NodeEntry> node_entry_in(const store::Row& row);

// Both functions add to the entry that is already stored. A job's entry also goes into its day's totals, by each
// dimension. Its `low_sm` sums are not taken from the argument, but recomputed from all that is known of the hour.
Result<> add_jobs(store::Database& db, const std::vector<JobEntry>& entries);
Result<> add_node(store::Database& db, NodeEntry entry);

// Adds an entry without changing the totals. This is for an entry that was taken out of the table, and so is in the
// totals already.
Result<> reinsert_entry(store::Database& db, JobEntry entry);

// Merges the hourly entries of the oldest day that is due, or deletes what has expired. Returns whether there may be
// more to do.
Result<bool> compact_ledger(store::Database& db, Time now);

// Decodes a blob of doubles. A field that was added to the type after the blob was stored reads as zero.
template <class Sums>
Sums sums_in(std::string_view bytes) {
  std::array<char, sizeof(Sums)> raw{};
  if (bytes.size() % sizeof(double) == 0) std::ranges::copy(bytes.substr(0, raw.size()), raw.begin());
  return std::bit_cast<Sums>(raw);
}

}  // namespace inspan::accounting
