// The cluster at one moment, as the API shows it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/node.h"
#include "core/model/orders.h"
#include "core/model/rental.h"
#include "protocol/api/runs.h"

namespace inspan::api {

struct GpuView {
  int index = 0;
  std::string uuid;
  std::string name;
  std::string product;
  Bytes memory_bytes;
  std::optional<int> device_minor;
  std::optional<int> numa_node;
  std::vector<GpuLink> links;
  std::vector<std::string> runs;  // that hold it
  GpuVendor vendor = GpuVendor::nvidia;
  Bytes reserved_bytes;  // of its memory, by the driver
  std::optional<MigSlice> mig;
  std::optional<std::string> set_aside;  // why
  std::vector<Outsider> outsiders;
  std::optional<std::string> waiting_for;  // A self-test or a reset, after which it takes work again.
  std::optional<std::string> whole_only;   // Why it gives no shares, where a card of its kind usually does.
  bool unified_memory = false;             // Its memory is a part of the machine's.
};
INSPAN_FIELDS(GpuView, index, uuid, name, product, memory_bytes, device_minor, numa_node, links, runs, vendor,
              reserved_bytes, mig, set_aside, outsiders, waiting_for, whole_only, unified_memory)

struct NodeView {
  std::string name;
  std::string fleet;
  NodeStatus status = NodeStatus::unknown;
  std::optional<Duration> idle_duration_ms;  // 0 while anything holds the node; null while it is silent
  std::vector<std::string> activity;
  Amounts total;
  Amounts available;
  std::vector<GpuView> gpus;
  Enforcement enforced;
  bool draining = false;  // also while it is silent
  std::string address;
  std::optional<int> blocks;
  std::optional<std::string> container_engine;
  std::map<std::string, std::string> labels;
  std::vector<std::string> warnings;
  std::optional<double> price;         // dollars an hour
  std::optional<OfferView> offer;      // that it was rented as
  std::optional<ResetProgress> reset;  // the latest `inspan node reset`
  std::vector<NodeFault> faults;       // Why it is unhealthy, or takes no container jobs.
  std::optional<Time> unhealthy_since;
  std::vector<NodeDisk> disks;
  std::optional<std::string> agent_version;  // null for an agent that is too old to say
};
INSPAN_FIELDS(NodeView, name, fleet, status, idle_duration_ms, activity, total, available, gpus, enforced, draining,
              address, blocks, container_engine, labels, warnings, price, offer, reset, faults, unhealthy_since, disks,
              agent_version)

struct RentingView {
  std::string name;
  int min = 0;
  std::optional<int> max;
  int machines = 0;  // nodes and launches
  double hourly_cost = 0;
  std::optional<Duration> idle_duration_ms;
  bool deleted = false;
  std::optional<std::string> suspended;  // Why it rents nothing until an administrator resumes it.
  int failed_machines = 0;               // How many in a row were paid for and did no work.
};
INSPAN_FIELDS(RentingView, name, min, max, machines, hourly_cost, idle_duration_ms, deleted, suspended, failed_machines)

struct FleetView {
  std::string name;
  std::vector<NodeView> nodes;
  std::optional<RentingView> renting;
};
INSPAN_FIELDS(FleetView, name, nodes, renting)

// A rented machine that is not yet, or no longer, a node.
struct LaunchView {
  std::string id;
  std::string node;
  std::string fleet;  // empty for one that a sweep found
  Stage status = Stage::requested;
  std::string backend;
  std::string region;
  std::string zone;
  std::string instance_type;
  bool spot = false;
  std::optional<double> price;
  Time since;
  std::string message;
};
INSPAN_FIELDS(LaunchView, id, node, fleet, status, backend, region, zone, instance_type, spot, price, since, message)

struct FailureView {
  Time time;
  std::string fleet;
  std::string backend;
  std::string region;
  std::string instance_type;
  std::string message;
  std::optional<Time> retry_at;
};
INSPAN_FIELDS(FailureView, time, fleet, backend, region, instance_type, message, retry_at)

struct PendingView {
  std::string name;
  std::string project;
  std::string user;
  std::string resources;
  std::string reason;
  std::optional<RunId> run_id;  // null in a project that the caller is not in
  Time queued_at;
};
INSPAN_FIELDS(PendingView, name, project, user, resources, reason, run_id, queued_at)

struct ClusterState {
  std::string version;
  std::vector<NodeView> nodes;
  std::vector<PendingView> pending;  // the head of the queue
  std::int64_t pending_count = 0;
  std::vector<LaunchView> launches;
  std::vector<FailureView> failures;  // of the last hour, oldest first
  std::vector<RentingView> fleets;    // those that rent
  std::vector<CatalogView> catalogs;
  Amounts total;  // of the nodes that are not lost
  Amounts granted;
  double hourly_cost = 0;  // of the rented machines
  std::vector<std::string> warnings;
};
INSPAN_FIELDS(ClusterState, version, nodes, pending, pending_count, launches, failures, fleets, catalogs, total,
              granted, hourly_cost, warnings)

}  // namespace inspan::api
