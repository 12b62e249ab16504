// The routes for what every GPU is doing now and for the largest runs that could start, and those that serve the web
// page which shows that and log a browser in with a one-time ticket.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/condition.h"
#include "core/model/usage.h"
#include "protocol/api/accounts.h"
#include "protocol/api/routes.h"

namespace inspan::api {

// A tenant, which is one job on one GPU. The figures of use are up to five seconds old, and null where unknown.
struct TenantOverview {
  std::optional<std::string> run;  // Like `run_id`, this is null in a project that the caller is not in.
  std::optional<RunId> run_id;
  std::string project;
  std::string user;
  double part = 1;  // The fraction of the GPU that is granted.
  Bytes memory_bytes;
  std::optional<int> busy_percent;  // A percentage of the whole GPU's time.
  std::optional<Bytes> used_bytes;
  std::optional<int> sm_percent;  // Null for a share while another job is busy on its GPU.
  std::optional<double> power_watts;
  bool low_sm = false;  // The job keeps the GPU busy with nearly all SMs idle, both now and over the last minute.
};
INSPAN_FIELDS(TenantOverview, run, run_id, project, user, part, memory_bytes, busy_percent, used_bytes, sm_percent,
              power_watts, low_sm)

struct GpuOverview {
  int index = 0;
  std::string name;
  Bytes memory_bytes;
  std::optional<int> busy_percent;
  std::optional<Bytes> used_bytes;
  std::optional<std::string> out_of_service;  // Why the GPU takes no work, if it takes none.
  std::vector<TenantOverview> tenants;
  std::optional<int> sm_percent;
  std::optional<int> tensor_percent;
  std::optional<int> memory_bandwidth_percent;
  std::optional<double> power_watts;
  std::optional<int> temperature_celsius;
  std::optional<Throttle> throttle;
  std::optional<std::string> whole_only;  // Why the GPU gives no shares, though its model usually does.
};
INSPAN_FIELDS(GpuOverview, index, name, memory_bytes, busy_percent, used_bytes, out_of_service, tenants, sm_percent,
              tensor_percent, memory_bandwidth_percent, power_watts, temperature_celsius, throttle, whole_only)

struct NodeOverview {
  std::string name;
  std::string fleet;
  std::optional<std::string> rack;
  NodeStatus status = NodeStatus::unknown;
  std::optional<Duration> idle_duration_ms;
  std::optional<Duration> leaves_after_ms;  // The idle time after which a rented machine is given back.
  std::optional<double> price;
  bool rented = false;
  Amounts total;
  Amounts granted;
  Capacity capacity;  // The node's GPU capacity.
  std::vector<GpuOverview> gpus;
};
INSPAN_FIELDS(NodeOverview, name, fleet, rack, status, idle_duration_ms, leaves_after_ms, price, rented, total, granted,
              capacity, gpus)

struct Overview {
  Capacity capacity;       // The capacity of all GPUs.
  double hourly_cost = 0;  // The cost of all machines that have a price.
  double hourly_rent = 0;  // The part of `hourly_cost` that is for rented machines.
  std::vector<NodeOverview> nodes;
  std::vector<PendingView> pending;
  std::int64_t pending_count = 0;
  std::vector<LaunchView> launches;
  std::vector<std::string> warnings;
};
INSPAN_FIELDS(Overview, capacity, hourly_cost, hourly_rent, nodes, pending, pending_count, launches, warnings)

inline constexpr Route<None, None, Overview> kOverview{
    {"GET", "/api/v1/overview", "getOverview", Access::user, "Every GPU and its tenants, with what they use now"}};

// The largest runs that would start now on one model of GPU.
struct LargestRun {
  std::string gpu;
  // The most GPUs for a run on a single node.
  int on_one_node = 0;
  int nodes = 0;  // This field and the next describe the largest run on any number of nodes.
  int gpus_on_each = 0;
};
INSPAN_FIELDS(LargestRun, gpu, on_one_node, nodes, gpus_on_each)

inline constexpr Route<ProjectParams, None, std::vector<LargestRun>> kLargestRuns{
    {"GET", "/api/v1/largest", "getLargest", Access::viewer,
     "For each model of GPU, the largest runs of the caller's that would start now, without renting"}};

inline constexpr Route<None, None, Raw> kWebPage{{"GET", "/", "getPage", Access::anyone, "The web page"}};

inline constexpr Route<Named, None, Raw> kWebPageFile{
    {"GET", "/assets/{name}", "getPageFile", Access::anyone, "Its script, its styles or its icon"}};

inline constexpr Route<None, None, NewToken> kCreateTicket{
    {"POST", "/api/v1/tickets", "createTicket", Access::user, "Makes a ticket that logs a browser in, once and soon"}};

inline constexpr Route<None, None, NewToken> kRedeemTicket{{"POST", "/api/v1/tickets/redeem", "redeemTicket",
                                                            Access::ticket,
                                                            "Trades it for a token that lasts up to a week"}};

}  // namespace inspan::api
