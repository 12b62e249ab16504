// The route that queries the usage ledger: what was requested, granted and used over a period.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "core/model/usage.h"
#include "protocol/api/route.h"

namespace inspan::api {

enum class UsageBy : std::uint8_t { project, user, node, fleet, run, hour, day };
INSPAN_VALUES(UsageBy, project, user, node, fleet, run, hour, day)

inline constexpr int kMaxUsageRows = 100'000;

struct LedgerParams {
  Time since;
  std::optional<Time> until;
  UsageBy by = UsageBy::project;
  bool waste = false;  // Lists runs with their GPUs, ranked by the cost of their unused and low-SM GPU time.
  int limit = 1000;
  std::optional<std::string> in_project;
  std::optional<std::string> user;
  std::optional<std::string> node;
  std::optional<std::string> fleet;
};
INSPAN_FIELDS(LedgerParams, since, until, by, waste, limit, in_project, user, node, fleet)

// The hours of one resource: GPU-hours, core-hours or GB-hours.
struct HoursView {
  double requested = 0;
  double granted = 0;
  std::optional<double> used;  // Null if none of the grant was measured. A burst can take it past `granted`.
  double unused = 0;
  double unmeasured = 0;
  double burst = 0;  // The part of `used` that was beyond the jobs' own grants.
};
INSPAN_FIELDS(HoursView, requested, granted, used, unused, unmeasured, burst)

// One run's use of one GPU.
struct GpuUsage {
  std::string node;
  int index = 0;
  double granted_hours = 0;
  double unused_hours = 0;
  std::optional<double> busy_percent;  // The busy part of the granted time that was measured.
  double unused_cost = 0;
  std::optional<double> sm_percent;    // The mean SM activity. Like `low_sm_hours`, it is null if never measured.
  std::optional<double> low_sm_hours;  // See UsageRow::low_sm_gpu_hours.
  double low_sm_cost = 0;
};
INSPAN_FIELDS(GpuUsage, node, index, granted_hours, unused_hours, busy_percent, unused_cost, sm_percent, low_sm_hours,
              low_sm_cost)

struct UsageRow {
  std::string name;             // For an hour or a day, this is its start time.
  std::optional<RunId> run_id;  // This field and the next two are set only in a run's row.
  std::optional<std::string> project;
  std::optional<std::string> user;
  HoursView gpu_hours;
  HoursView cpu_hours;
  HoursView memory_gb_hours;
  double job_hours = 0;
  double cost = 0;  // Dollars, on the nodes that have a price.
  double unused_cost = 0;
  std::vector<GpuUsage> gpus;
  std::optional<double> energy_kwh;      // The GPUs' energy. It is null if their power was never measured.
  double energy_measured_gpu_hours = 0;  // The part of the granted GPU-hours that `energy_kwh` covers.

  // The used GPU-hours in which nearly all SMs were idle. It is null if SM activity was never measured.
  std::optional<double> low_sm_gpu_hours;
  double low_sm_cost = 0;
};
INSPAN_FIELDS(UsageRow, name, run_id, project, user, gpu_hours, cpu_hours, memory_gb_hours, job_hours, cost,
              unused_cost, gpus, energy_kwh, energy_measured_gpu_hours, low_sm_gpu_hours, low_sm_cost)

// The whole cluster's capacity over the period, whoever asks and whatever the filters are.
struct CapacityHours {
  Capacity gpu_hours;
  Capacity cpu_hours;
  Capacity memory_gb_hours;
  double bill = 0;          // The cost of all machines that have a price. A rented one counts from its launch.
  double granted_cost = 0;  // The part of the bill that fell on jobs.
};
INSPAN_FIELDS(CapacityHours, gpu_hours, cpu_hours, memory_gb_hours, bill, granted_cost)

struct UsageReport {
  Time since;
  Time until;
  UsageBy by = UsageBy::project;
  std::vector<UsageRow> rows;      // The largest first, or else in the order of time.
  std::optional<UsageRow> others;  // The sum of the rows past the limit.
  UsageRow total;
  CapacityHours capacity;
};
INSPAN_FIELDS(UsageReport, since, until, by, rows, others, total, capacity)

inline constexpr Route<LedgerParams, None, UsageReport> kLedger{
    {"GET", "/api/v1/ledger", "getLedger", Access::user,
     "What the caller's projects, or for an administrator all, requested, were granted and used over a period"}};

}  // namespace inspan::api
