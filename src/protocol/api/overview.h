// The routes for what every GPU is doing now, and for what could start.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/condition.h"
#include "core/model/usage.h"
#include "protocol/api/routes.h"

namespace inspan::api {

// The figures of use are up to five seconds old, and null where they are not known.
struct TenantNow {
  std::optional<std::string> run;  // null in a project that the caller is not in, as is its id
  std::optional<RunId> run_id;
  std::string project;
  std::string user;
  double part = 1;  // of the GPU
  Bytes memory_bytes;
  std::optional<int> busy_percent;  // of the whole GPU's time
  std::optional<Bytes> used_bytes;
  std::optional<int> sm_percent;  // null for a share while another job is busy on its GPU
  std::optional<double> power_watts;
  bool low_sm = false;  // The job keeps the GPU busy with nearly all SMs idle, both now and over the last minute.
};
INSPAN_FIELDS(TenantNow, run, run_id, project, user, part, memory_bytes, busy_percent, used_bytes, sm_percent,
              power_watts, low_sm)

struct GpuNow {
  int index = 0;
  std::string name;
  Bytes memory_bytes;
  std::optional<int> busy_percent;
  std::optional<Bytes> used_bytes;
  std::optional<std::string> out_of_service;  // why
  std::vector<TenantNow> tenants;
  std::optional<int> sm_percent;
  std::optional<int> tensor_percent;
  std::optional<int> memory_bandwidth_percent;
  std::optional<double> power_watts;
  std::optional<int> temperature_celsius;
  std::optional<Throttle> throttle;
  std::optional<std::string> whole_only;  // Why it gives no shares, where a card of its kind usually does.
};
INSPAN_FIELDS(GpuNow, index, name, memory_bytes, busy_percent, used_bytes, out_of_service, tenants, sm_percent,
              tensor_percent, memory_bandwidth_percent, power_watts, temperature_celsius, throttle, whole_only)

struct NodeNow {
  std::string name;
  std::string fleet;
  std::optional<std::string> rack;
  NodeStatus status = NodeStatus::unknown;
  std::optional<Duration> idle_duration_ms;
  std::optional<Duration> leaves_after_ms;  // so long idle, a rented one is given back
  std::optional<double> price;
  bool rented = false;
  Amounts total;
  Amounts granted;
  Capacity capacity;  // of its GPUs
  std::vector<GpuNow> gpus;
};
INSPAN_FIELDS(NodeNow, name, fleet, rack, status, idle_duration_ms, leaves_after_ms, price, rented, total, granted,
              capacity, gpus)

struct Overview {
  Capacity capacity;       // of all GPUs
  double hourly_cost = 0;  // of all machines that have a price
  double hourly_rent = 0;  // the part of that which is for rented ones
  std::vector<NodeNow> nodes;
  std::vector<PendingView> pending;
  std::int64_t pending_count = 0;
  std::vector<LaunchView> launches;
  std::vector<std::string> warnings;
};
INSPAN_FIELDS(Overview, capacity, hourly_cost, hourly_rent, nodes, pending, pending_count, launches, warnings)

inline constexpr Route<None, None, Overview> kOverview{
    {"GET", "/api/v1/overview", "getOverview", Access::user, "Every GPU and its tenants, with what they use now"}};

struct LargestRun {
  std::string gpu;
  int on_one_node = 0;
  int nodes = 0;  // of the largest run in all
  int gpus_on_each = 0;
};
INSPAN_FIELDS(LargestRun, gpu, on_one_node, nodes, gpus_on_each)

inline constexpr Route<InProject, None, std::vector<LargestRun>> kLargest{
    {"GET", "/api/v1/largest", "getLargest", Access::viewer,
     "For each model of GPU, the largest runs of the caller's that would start now, without renting"}};

}  // namespace inspan::api
