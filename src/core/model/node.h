// The stored record of a node. What the server knows of a node only in memory is in `control::NodeState`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/types/describe.h"
#include "core/model/attempt.h"
#include "core/model/condition.h"
#include "core/model/hardware.h"
#include "core/model/pod.h"

namespace inspan {

enum class NodeStatus : std::uint8_t { running, idle, draining, unknown, lost, unhealthy };
INSPAN_VALUES(NodeStatus, running, idle, draining, unknown, lost, unhealthy)

// The fleet of the machine that the server is on.
inline constexpr std::string_view kLocalFleet = "local";

struct Node {
  std::string name;
  std::string fleet;
  // An id that is made with the agent's data folder. An attempt that was given to an earlier incarnation may have
  // started without leaving a trace.
  std::string incarnation;
  Hardware hardware;
  // The node has been silent for longer than `lost_after`.
  bool lost = false;
  bool draining = false;  // The node takes no new work.
  bool spent = false;     // The node serves a single job, and that job has ended.
  // The conditions of the GPUs that have a fault, an outage or foreign processes.
  std::vector<GpuCondition> conditions;
  // By UUID: the time of the fault after which the GPU was returned to service.
  std::map<std::string, Time> returned_gpus;
  std::map<std::string, std::string> drained_gpus;  // By UUID: the user who drained the GPU.
  std::optional<OtherPods> other_pods;              // A node that takes pods gets no work until this is known.
  std::vector<NodeFault> faults;                    // The faults that the agent last reported.
  std::optional<std::string> quarantine;  // Why the server has taken the node out of service until it passes a trial.
  std::optional<Time> unhealthy_since;    // Set while `is_unhealthy`.
  std::vector<RunId> purges;              // The runs whose working folders the node has yet to delete.
  std::string agent_version;              // Empty for an agent that is too old to say.
  // The longest lease that the node's supervisors may hold. Absent if its agent keeps no leases.
  std::optional<Duration> longest_lease;
  // The attempts that were found after a restore and could not be adopted. The node takes no work while they run.
  std::vector<AttemptKey> left_to_end;
  bool supports_recovery = false;  // The agent knows snapshots, stop signals, gangs' fences and inspections.
  // A node on which several users' gangs have failed stays in quarantine until this time, even if it passes its trial.
  std::optional<Time> suspected_until;

  // Returns whether the node can run no job at all just now. A node that has lost only its container engine is not
  // unhealthy.
  bool is_unhealthy() const { return why_unhealthy().has_value(); }
  std::optional<std::string> why_unhealthy() const;
  std::optional<std::string> why_no_containers() const;

  // Returns the self-test or reset that a GPU waits for, or null if its outage is not a routine one.
  const GpuOutage* routine_outage(const std::string& uuid) const;

  const GpuCondition* condition_of(const std::string& uuid) const;
  // Returns the GPU's latest fault, or null if it has none or has been returned to service since.
  const GpuFault* active_fault(const std::string& uuid) const;
  // Returns why the GPU is out of service: an active fault, a non-routine outage or a drain.
  std::optional<std::string> why_set_aside(const std::string& uuid) const;

  friend bool operator==(const Node&, const Node&) = default;
};
INSPAN_FIELDS(Node, name, fleet, incarnation, hardware, lost, draining, spent, conditions, returned_gpus, drained_gpus,
              other_pods, faults, quarantine, unhealthy_since, purges, agent_version, longest_lease, left_to_end,
              supports_recovery, suspected_until)

}  // namespace inspan
