// The API's view of the cluster at one moment: nodes, GPUs, fleets, rented machines and the queue.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/instance.h"
#include "core/model/node.h"
#include "core/model/orders.h"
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
  std::vector<std::string> runs;  // The runs that hold the GPU.
  GpuVendor vendor = GpuVendor::nvidia;
  Bytes reserved_bytes;  // The memory that the driver reserves for itself.
  std::optional<MigSlice> mig;
  std::optional<std::string> set_aside;  // Why the GPU is out of service, if it is.
  // The processes on the GPU that inspan did not start.
  std::vector<ForeignProcess> outsiders;
  std::optional<std::string> waiting_for;  // A self-test or a reset, after which the GPU takes work again.
  std::optional<std::string> whole_only;   // Why the GPU gives no shares, though its model usually does.
  bool unified_memory = false;             // The GPU's memory is a part of the machine's.
};
INSPAN_FIELDS(GpuView, index, uuid, name, product, memory_bytes, device_minor, numa_node, links, runs, vendor,
              reserved_bytes, mig, set_aside, outsiders, waiting_for, whole_only, unified_memory)

struct NodeView {
  std::string name;
  std::string fleet;
  NodeStatus status = NodeStatus::unknown;
  std::optional<Duration> idle_duration_ms;  // 0 while anything holds the node, and null while it is silent.
  std::vector<std::string> activity;
  Amounts total;
  Amounts available;
  std::vector<GpuView> gpus;
  Enforcement enforced;
  bool draining = false;  // This stays set while the node is silent.
  std::string address;
  std::optional<int> blocks;
  std::optional<std::string> container_engine;
  std::map<std::string, std::string> labels;
  std::vector<std::string> warnings;
  std::optional<double> price;         // Dollars an hour.
  std::optional<OfferView> offer;      // The offer under which the machine was rented.
  std::optional<ResetProgress> reset;  // The progress of the latest `inspan node reset`.
  std::vector<NodeFault> faults;       // Why the node is unhealthy, or takes no container jobs.
  std::optional<Time> unhealthy_since;
  std::vector<NodeDisk> disks;
  std::optional<std::string> agent_version;  // Null for an agent that is too old to report its version.
};
INSPAN_FIELDS(NodeView, name, fleet, status, idle_duration_ms, activity, total, available, gpus, enforced, draining,
              address, blocks, container_engine, labels, warnings, price, offer, reset, faults, unhealthy_since, disks,
              agent_version)

// The state of a fleet that rents its machines.
struct CloudFleetView {
  std::string name;
  int min = 0;
  std::optional<int> max;
  int machines = 0;  // The fleet's nodes and launches together.
  double hourly_cost = 0;
  std::optional<Duration> idle_duration_ms;
  bool deleted = false;
  std::optional<std::string> suspended;  // Why the fleet rents nothing until an administrator resumes it.
  int failed_machines = 0;               // How many machines in a row were paid for and did no work.
};
INSPAN_FIELDS(CloudFleetView, name, min, max, machines, hourly_cost, idle_duration_ms, deleted, suspended,
              failed_machines)

struct FleetView {
  std::string name;
  std::vector<NodeView> nodes;
  std::optional<CloudFleetView> renting;
};
INSPAN_FIELDS(FleetView, name, nodes, renting)

// A rented machine that is not yet, or no longer, a node.
struct LaunchView {
  std::string id;
  std::string node;
  std::string fleet;  // Empty for a machine that reconciliation found in a backend's list.
  InstanceStage status = InstanceStage::requested;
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

// A failed try to rent a machine.
struct LaunchFailureView {
  Time time;
  std::string fleet;
  std::string backend;
  std::string region;
  std::string instance_type;
  std::string message;
  std::optional<Time> retry_at;
};
INSPAN_FIELDS(LaunchFailureView, time, fleet, backend, region, instance_type, message, retry_at)

// A run that waits in the queue.
struct PendingView {
  std::string name;
  std::string project;
  std::string user;
  std::string resources;
  std::string reason;
  std::optional<RunId> run_id;  // Null in a project that the caller is not in.
  Time queued_at;
};
INSPAN_FIELDS(PendingView, name, project, user, resources, reason, run_id, queued_at)

struct ClusterState {
  std::string version;
  std::vector<NodeView> nodes;
  std::vector<PendingView> pending;  // The head of the queue.
  std::int64_t pending_count = 0;
  std::vector<LaunchView> launches;
  std::vector<LaunchFailureView> failures;  // The failures of the last hour, oldest first.
  std::vector<CloudFleetView> fleets;       // Only the fleets that rent their machines.
  std::vector<CatalogView> catalogs;
  Amounts total;  // The sum over the nodes that are not lost.
  Amounts granted;
  double hourly_cost = 0;  // The cost of the rented machines.
  std::vector<std::string> warnings;
};
INSPAN_FIELDS(ClusterState, version, nodes, pending, pending_count, launches, failures, fleets, catalogs, total,
              granted, hourly_cost, warnings)

}  // namespace inspan::api
