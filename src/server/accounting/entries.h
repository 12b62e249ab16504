// The ledger's database: what each attempt and each node came to, hour by hour.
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
inline constexpr Duration kHoursKeptFor = std::chrono::days(8);  // then a day's are merged
inline constexpr Duration kKeptFor = std::chrono::days(400);

store::Format format();

// The start of its hour or its day, in UTC.
inline Time start_of(Time time, Duration step) {
  return time - time.time_since_epoch() % step;
}

// The part of its hour or day that an entry is about. Its sums are taken to be spread evenly over it.
struct Extent {
  Time first = Time::max();
  Time last = Time::min();

  void include(const Extent& other) { *this = {std::min(first, other.first), std::max(last, other.last)}; }
  double part_within(Time since, Time until) const;
};

// The ledger stores these doubles in their order, so a new one goes last.
struct GpuHours {
  double index = 0;
  double granted = 0;
  double measured = 0;
  double unused = 0;
  SmHours sm;
  double low_sm = 0;  // as in Tally
};
void add_gpus(std::vector<GpuHours>& sums, const std::vector<GpuHours>& more, double factor = 1);

enum class Dimension : std::uint8_t { project, user, node, fleet };

struct Names {
  std::string project;
  std::string user;
  std::string node;
  std::string fleet;
  std::string run;

  const std::string& of(Dimension dimension) const;
};

struct JobEntry {
  Time period;
  AttemptKey key;
  Names names;
  Extent extent;
  Tally tally;
  std::vector<GpuHours> gpus;
};

struct NodeEntry {
  Time period;
  std::string node;
  Extent extent;
  Supply supply;
};

// The columns that `job_entry_in` and `node_entry_in` read.
#define INSPAN_JOB_ENTRIES                                                                                           \
  "SELECT period, run, job, number, project, user_name, node, fleet, name, first, last, tally, gpus, gpu_size FROM " \
  "jobs"
#define INSPAN_NODE_ENTRIES "SELECT period, node, first, last, supply FROM supplies"
Result<JobEntry> job_entry_in(const store::Row& row);
Result<NodeEntry> node_entry_in(const store::Row& row);

// Each adds to what is there. A job's also goes into its day's totals, by each dimension. Its `low_sm` sums
// are not taken from the entry, but worked out anew from all that is known of the entry's hour.
Result<> add_jobs(store::Database& db, const std::vector<JobEntry>& entries);
Result<> add_node(store::Database& db, NodeEntry entry);

// Adds an entry that has been taken out, and that the totals therefore have already.
Result<> add_entry(store::Database& db, JobEntry entry);

// Merges the hours of the oldest day that is due, or deletes what has expired. Says whether there may be more.
Result<bool> tidy(store::Database& db, Time now);

// A blob lacks the doubles that were added to its type after it was stored, and those read as zero.
template <class Sums>
Sums sums_in(std::string_view bytes) {
  std::array<char, sizeof(Sums)> raw{};
  if (bytes.size() % sizeof(double) == 0) std::ranges::copy(bytes.substr(0, raw.size()), raw.begin());
  return std::bit_cast<Sums>(raw);
}

}  // namespace inspan::accounting
