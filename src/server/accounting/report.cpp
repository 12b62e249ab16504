// Whole days are read from the daily totals where those can answer the query. The rest is read from the entries.
#include "server/accounting/report.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/json/time.h"
#include "server/accounting/entries.h"
#include "server/accounting/rollup.h"

namespace inspan::accounting {
namespace {

using api::UsageBy;
using store::Database;
using store::Row;
using Groups = std::map<std::string, UsageTotals, std::less<>>;

// Rounds to a precision that is far finer than anything that matters, but coarser than the error in sums of doubles.
double rounded(double amount) {
  return std::round(amount * 1e9) / 1e9;
}

api::HoursView view_of(const ResourceHours& hours) {
  const Capacity granted = capacity_of({}, hours);
  const bool is_known = hours.measured > 0 || hours.granted == 0;
  const double burst = std::max(hours.used - (hours.measured - hours.unused), 0.0);
  return {rounded(hours.requested),
          rounded(hours.granted),
          is_known ? std::optional(rounded(hours.used)) : std::nullopt,
          rounded(granted.unused),
          rounded(granted.unmeasured),
          rounded(burst)};
}

// Returns the unused cost, capped at the whole cost. Samples arrive a little after their time, and so can be priced
// after a price has risen.
double unused_cost_of(const UsageTotals& tally) {
  return std::min(tally.unused_cost, tally.cost);
}

// Returns the amount, or nothing if no measured time lies behind it.
std::optional<double> if_measured(double amount, double measured_hours) {
  return rounded(measured_hours) > 0 ? std::optional(rounded(std::max(amount, 0.0))) : std::nullopt;
}

api::UsageRow row_of(std::string name, const UsageTotals& tally) {
  return {.name = std::move(name),
          .gpu_hours = view_of(tally.of[kGpus]),
          .cpu_hours = view_of(tally.of[kCpus]),
          .memory_gb_hours = view_of(tally.of[kMemory]),
          .job_hours = rounded(tally.job_hours),
          .cost = rounded(tally.cost),
          .unused_cost = rounded(unused_cost_of(tally)),
          .energy_kwh = if_measured(tally.energy_kwh, tally.power_measured),
          .energy_measured_gpu_hours = rounded(std::max(std::min(tally.power_measured, tally.of[kGpus].granted), 0.0)),
          .low_sm_gpu_hours = if_measured(tally.low_sm, tally.sm_measured),
          .low_sm_cost = rounded(std::max(tally.low_sm_cost, 0.0))};
}

// Returns the view of one GPU. `on_node` is the tally of the same run on all its GPUs of that node.
api::GpuUsage view_of(const std::string& node, const GpuHours& gpu, const UsageTotals& on_node) {
  const auto part_of = [](double cost, double own, double all) { return all > 0 ? rounded(cost * own / all) : 0; };
  api::GpuUsage view{.node = node,
                     .index = static_cast<int>(gpu.index),
                     .granted_hours = rounded(gpu.granted),
                     .unused_hours = rounded(gpu.unused),
                     .unused_cost = part_of(unused_cost_of(on_node), gpu.unused, on_node.of[kGpus].unused),
                     .low_sm_hours = if_measured(gpu.low_sm, gpu.sm.measured),
                     .low_sm_cost = part_of(on_node.low_sm_cost, gpu.low_sm, on_node.low_sm)};
  if (gpu.measured > 0) view.busy_percent = rounded(100 * (1 - gpu.unused / gpu.measured));
  if (gpu.sm.measured > 0) view.sm_percent = rounded(100 * gpu.sm.active / gpu.sm.measured);
  return view;
}

// What rows are ranked by: money first and, where there is no price, hours.
using SortKey = std::array<double, 3>;

SortKey sort_key_of(const UsageTotals& tally, bool waste) {
  if (waste) return {tally.unused_cost + tally.low_sm_cost, tally.of[kGpus].unused + tally.low_sm};
  return {tally.cost, tally.of[kGpus].granted, tally.of[kCpus].granted};
}

void add(Groups& groups, std::string_view key, const UsageTotals& tally, double part) {
  const auto known = groups.find(key);
  if (part > 0) add_to(known == groups.end() ? groups[std::string(key)] : known->second, tally, part);
}

// The conditions and the column numbers of `each_entry`, which reads no more of an entry than it needs.
#define INSPAN_IN_PERIOD " period >= ?1 AND period < ?3 AND last >= ?2 AND first < ?3"
#define INSPAN_MATCHES \
  " AND (?4 IS NULL OR user_name = ?4) AND (?5 IS NULL OR node = ?5) AND (?6 IS NULL OR fleet = ?6)"
enum Column : std::uint8_t { kRun = 4, kFirst, kLast, kTally };

// The queries that make up one report.
struct ReportBuilder {
  Database& db;
  const api::LedgerParams& params;
  const std::optional<std::vector<std::string>>& projects;
  Time merged_until;  // Before this time, each entry is for a whole day.
  Time since = params.since;
  Time until = *params.until;

  // Reading entries is most of the work, so an unfiltered pass also keeps the sums by node, for `capacity_in`.
  std::optional<Groups> entries_by_node;

  bool is_filtered() const { return params.user || params.node || params.fleet; }

  bool is_visible(std::string_view project) const { return !projects || std::ranges::count(*projects, project) > 0; }

  // Visits the matching entries in a range of time. The row's first four columns are in the order of Dimension.
  template <class Visit>
  Result<> each_entry(Time from, Time to, Visit visit) {
    if (from >= to) return {};
    return db.each(
        "SELECT project, user_name, node, fleet, run, first, last, tally FROM jobs WHERE" INSPAN_IN_PERIOD
            INSPAN_MATCHES,
        {start_of(from, from < merged_until ? kDay : kHour), from, to, params.user, params.node, params.fleet},
        [&](const Row& row) {
          if (!projects || is_visible(row.bytes(0)))
            visit(row, TimeRange{row.time(kFirst), row.time(kLast)}, sums_in<UsageTotals>(row.bytes(kTally)));
          return Result<>();
        });
  }

  // Sums usage into groups. `name` maps the dimension's value and the day to the name of a group.
  template <class Name>
  Result<Groups> groups_by(Dimension dimension, Name name) {
    const Time first_day = is_filtered() ? until : std::min(start_of(since + kDay - Duration(1), kDay), until);
    const Time last_day = std::max(start_of(until, kDay), first_day);
    const bool is_known = entries_by_node && dimension == Dimension::node;
    const bool keeps_nodes = !entries_by_node && !projects && !is_filtered();
    Groups groups = is_known ? *entries_by_node : Groups();
    if (keeps_nodes) entries_by_node.emplace();
    for (const TimeRange edge : {TimeRange{since, first_day}, TimeRange{last_day, until}}) {
      if (is_known) break;
      INSPAN_CHECK(
          each_entry(edge.first, edge.last, [&](const Row& row, const TimeRange& time_range, const UsageTotals& tally) {
            const double part = time_range.part_within(edge.first, edge.last);
            add(groups, name(row.bytes(static_cast<int>(dimension)), start_of(time_range.first, kDay)), tally, part);
            if (keeps_nodes) add(*entries_by_node, row.bytes(static_cast<int>(Dimension::node)), tally, part);
          }));
    }
    for (const std::string& project : projects.value_or(std::vector<std::string>{""})) {
      INSPAN_CHECK(
          db.each("SELECT name, day, tally FROM totals WHERE dimension = ? AND project = ? AND day >= ? AND day < ?",
                  {static_cast<int>(dimension), project, first_day, last_day}, [&](const Row& row) {
                    add(groups, name(row.bytes(0), row.time(1)), sums_in<UsageTotals>(row.bytes(2)), 1);
                    return Result<>();
                  }));
    }
    return groups;
  }

  Result<Groups> groups_by(Dimension dimension) {
    return groups_by(dimension, [](std::string_view value, Time /*unused*/) { return value; });
  }

  Result<Groups> groups_by_time() {
    if (params.by == UsageBy::day)
      return groups_by(Dimension::project,
                       [](std::string_view /*unused*/, Time day) { return json::format_time(day); });
    std::map<Time, UsageTotals> hours;
    INSPAN_CHECK(
        each_entry(since, until, [&](const Row& /*unused*/, const TimeRange& time_range, const UsageTotals& tally) {
          for (Time hour = start_of(time_range.first, kHour); hour <= time_range.last; hour += kHour) {
            const double part = time_range.part_within(std::max(hour, since), std::min(hour + kHour, until));
            if (part > 0) add_to(hours[hour], tally, part);
          }
        }));
    Groups groups;
    for (const auto& [hour, tally] : hours) groups[json::format_time(hour)] = tally;
    return groups;
  }

  // Returns the ids of the largest runs, and whether any usage is left outside them.
  Result<std::pair<std::vector<RunId>, bool>> largest_runs() {
    std::vector<std::pair<SortKey, RunId>> runs;
    bool has_rollups = false;
    INSPAN_CHECK(each_entry(since, until, [&](const Row& row, const TimeRange& time_range, const UsageTotals& tally) {
      const double part = time_range.part_within(since, until);
      SortKey size{};
      add_to(size, sort_key_of(tally, params.waste), part);
      if (params.waste ? size[1] <= 0 : part <= 0) return;
      has_rollups |= row.run(kRun) == kRolledUpRun;
      if (row.run(kRun) != kRolledUpRun) runs.emplace_back(size, row.run(kRun));
    }));
    std::ranges::sort(runs, {}, &std::pair<SortKey, RunId>::second);
    auto end = runs.begin();
    for (const auto& run : runs) {
      const bool is_same = end != runs.begin() && std::prev(end)->second == run.second;
      is_same ? add_to(std::prev(end)->first, run.first) : void(*end++ = run);
    }
    const auto last = runs.begin() + std::min<std::ptrdiff_t>(params.limit, end - runs.begin());
    std::partial_sort(runs.begin(), last, end, std::greater());
    std::vector<RunId> ids;
    std::transform(runs.begin(), last, std::back_inserter(ids), [](const auto& run) { return run.second; });
    return std::pair(std::move(ids), last != end || has_rollups);
  }

  Result<api::UsageRow> row_of_run(RunId run, UsageTotals& listed) {
    INSPAN_TRY(
        entries,
        db.all(INSPAN_JOB_ENTRIES
               " WHERE run = ?7 AND +period >= ?1 AND +period < ?3 AND last >= ?2 AND first < ?3" INSPAN_MATCHES
               " ORDER BY +period",
               {start_of(since, kDay), since, until, params.user, params.node, params.fleet, run}, job_entry_in));
    // After a restore from a backup, another project's run may have had the id.
    std::erase_if(entries, [&](const JobEntry& entry) { return !is_visible(entry.names.project); });
    UsageTotals tally;
    std::map<std::string, std::pair<UsageTotals, std::vector<GpuHours>>> nodes;
    for (const JobEntry& entry : entries) {
      const double part = entry.time_range.part_within(since, until);
      add_to(tally, entry.tally, part);
      add_to(nodes[entry.names.node].first, entry.tally, part);
      if (params.waste) add_gpus(nodes[entry.names.node].second, entry.gpus, part);
    }
    add_to(listed, tally);
    const EntryLabels& names = entries.back().names;
    api::UsageRow row = row_of(names.run, tally);
    std::tie(row.run_id, row.project, row.user) = std::tuple(run, names.project, names.user);
    for (const auto& [node, sums] : nodes) {
      for (const GpuHours& gpu : sums.second) row.gpus.push_back(view_of(node, gpu, sums.first));
    }
    return row;
  }

  // Fills in the report's rows, and adds their usage to `listed`. Returns whether there are more rows than the limit.
  Result<bool> add_rows(api::UsageReport& report, UsageTotals& listed) {
    if (report.by == UsageBy::run) {
      INSPAN_TRY(largest, largest_runs());
      for (const RunId run : largest.first) {
        INSPAN_TRY(row, row_of_run(run, listed));
        report.rows.push_back(std::move(row));
      }
      return largest.second;
    }
    const bool by_time = report.by >= UsageBy::hour;
    INSPAN_TRY(groups, by_time ? groups_by_time() : groups_by(static_cast<Dimension>(report.by)));
    std::vector<std::pair<std::string, UsageTotals>> rows(groups.begin(), groups.end());
    if (!by_time)
      std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return sort_key_of(row.second, false); });
    for (const auto& [name, tally] : rows) {
      if (std::ssize(report.rows) == params.limit) return true;
      report.rows.push_back(row_of(name, tally));
      add_to(listed, tally);
    }
    return false;
  }
};

Result<api::CapacityHours> capacity_in(ReportBuilder& builder) {
  Database& db = builder.db;
  const Time since = builder.since;
  const Time until = builder.until;
  std::map<std::string, CapacityTotals> supplies;
  INSPAN_CHECK(db.each(INSPAN_NODE_ENTRIES " WHERE" INSPAN_IN_PERIOD, {start_of(since, kDay), since, until},
                       [&](const Row& row) {
                         return node_entry_in(row).map([&](const NodeEntry& entry) {
                           add_to(supplies[entry.node], entry.supply, entry.time_range.part_within(since, until));
                         });
                       }));
  const api::LedgerParams everything{since, until};
  const std::optional<std::vector<std::string>> all_projects;
  ReportBuilder whole{db, everything, all_projects, builder.merged_until};
  whole.entries_by_node = std::move(builder.entries_by_node);
  INSPAN_TRY(jobs, whole.groups_by(Dimension::node));
  for (const auto& [node, tally] : jobs) supplies[node];
  api::CapacityHours sums;
  const ByResource<Capacity*> of{&sums.gpu_hours, &sums.cpu_hours, &sums.memory_gb_hours};
  for (const auto& [node, supply] : supplies) {
    const UsageTotals& tally = jobs[node];
    for (std::size_t resource = 0; resource < of.size(); ++resource)
      add_to(*of[resource], capacity_of(supply.of[resource], tally.of[resource]));
    sums.bill += supply.bill;
    sums.granted_cost += tally.cost;
  }
  auto cells = std::bit_cast<std::array<double, sizeof(sums) / sizeof(double)>>(sums);
  for (double& cell : cells) cell = rounded(cell);
  return std::bit_cast<api::CapacityHours>(cells);
}

}  // namespace

Result<api::UsageReport> report(Database& ledger, const api::LedgerParams& params,
                                const std::optional<std::vector<std::string>>& projects) {
  ReportBuilder builder{ledger, params, projects};
  api::UsageReport report{builder.since, builder.until, params.waste ? UsageBy::run : params.by};
  INSPAN_CHECK(ledger.transaction([&]() -> Result<> {
    INSPAN_TRY(merged_until, ledger.number("SELECT merged_until FROM progress"));
    builder.merged_until = Time(Duration(merged_until.value_or(0)));
    UsageTotals listed;
    INSPAN_TRY(has_more, builder.add_rows(report, listed));
    UsageTotals total = listed;
    if (has_more || params.waste) {
      INSPAN_TRY(groups, builder.groups_by(Dimension::project));
      total = {};
      for (const auto& [name, tally] : groups) add_to(total, tally);
    }
    report.total = row_of("total", total);
    add_to(total, listed, -1);
    if (has_more) report.others = row_of("others", total);
    return capacity_in(builder).map([&](const api::CapacityHours& sums) { report.capacity = sums; });
  }));
  return report;
}

}  // namespace inspan::accounting
