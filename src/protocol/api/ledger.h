// The route for what was requested, granted and used over a period.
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

inline constexpr int kMostUsageRows = 100'000;

struct LedgerParams {
  Time since;
  std::optional<Time> until;
  UsageBy by = UsageBy::project;
  bool waste = false;  // runs, by what their unused and low-SM GPU time cost, and each with its GPUs
  int limit = 1000;
  std::optional<std::string> in_project;
  std::optional<std::string> user;
  std::optional<std::string> node;
  std::optional<std::string> fleet;
};
INSPAN_FIELDS(LedgerParams, since, until, by, waste, limit, in_project, user, node, fleet)

struct HoursView {
  double requested = 0;
  double granted = 0;
  std::optional<double> used;  // null if none of the grant was measured; a burst can take it past `granted`
  double unused = 0;
  double unmeasured = 0;
  double burst = 0;  // the part of `used` that was beyond the jobs' own grants
};
INSPAN_FIELDS(HoursView, requested, granted, used, unused, unmeasured, burst)

struct GpuUsage {
  std::string node;
  int index = 0;
  double granted_hours = 0;
  double unused_hours = 0;
  std::optional<double> busy_percent;  // of the granted time that was measured
  double unused_cost = 0;
  std::optional<double> sm_percent;    // the mean; like `low_sm_hours`, null if SM activity was not measured
  std::optional<double> low_sm_hours;  // as in UsageRow
  double low_sm_cost = 0;
};
INSPAN_FIELDS(GpuUsage, node, index, granted_hours, unused_hours, busy_percent, unused_cost, sm_percent, low_sm_hours,
              low_sm_cost)

struct UsageRow {
  std::string name;             // for an hour or a day, its start
  std::optional<RunId> run_id;  // these three for a run
  std::optional<std::string> project;
  std::optional<std::string> user;
  HoursView gpu_hours;
  HoursView cpu_hours;
  HoursView memory_gb_hours;
  double job_hours = 0;
  double cost = 0;  // dollars, on nodes that have a price
  double unused_cost = 0;
  std::vector<GpuUsage> gpus;
  std::optional<double> energy_kwh;      // of the GPUs; null if their power was never measured
  double energy_measured_gpu_hours = 0;  // the part of the granted GPU-hours that `energy_kwh` covers

  // The used GPU-hours in which nearly all SMs were idle. It is null if SM activity was never measured.
  std::optional<double> low_sm_gpu_hours;
  double low_sm_cost = 0;
};
INSPAN_FIELDS(UsageRow, name, run_id, project, user, gpu_hours, cpu_hours, memory_gb_hours, job_hours, cost,
              unused_cost, gpus, energy_kwh, energy_measured_gpu_hours, low_sm_gpu_hours, low_sm_cost)

// Of the whole cluster, whoever asks.
struct CapacityHours {
  Capacity gpu_hours;
  Capacity cpu_hours;
  Capacity memory_gb_hours;
  double bill = 0;          // for all machines that have a price, rented ones from their launch
  double granted_cost = 0;  // the part of that which fell on jobs
};
INSPAN_FIELDS(CapacityHours, gpu_hours, cpu_hours, memory_gb_hours, bill, granted_cost)

struct UsageReport {
  Time since;
  Time until;
  UsageBy by = UsageBy::project;
  std::vector<UsageRow> rows;      // the largest first, or in the order of time
  std::optional<UsageRow> others;  // those past the limit, together
  UsageRow total;
  CapacityHours capacity;
};
INSPAN_FIELDS(UsageReport, since, until, by, rows, others, total, capacity)

inline constexpr Route<LedgerParams, None, UsageReport> kLedger{
    {"GET", "/api/v1/ledger", "getLedger", Access::user,
     "What the caller's projects, or for an administrator all, requested, were granted and used over a period"}};

}  // namespace inspan::api
