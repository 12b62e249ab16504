// What is kept about a node.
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
  // Made with the agent's data folder. An attempt given to an earlier one may have started without leaving a trace.
  std::string incarnation;
  Hardware hardware;
  bool lost = false;
  bool draining = false;                            // takes no new work
  bool spent = false;                               // it serves one job, and that has ended
  std::vector<GpuCondition> conditions;             // of the GPUs that have a fault or outsiders
  std::map<std::string, Time> returned_gpus;        // by UUID: the fault after which an administrator returned it
  std::map<std::string, std::string> drained_gpus;  // by UUID: who set it aside
  std::optional<OtherPods> other_pods;              // a node that takes pods gets no work until this is known
  std::vector<NodeFault> faults;                    // What its agent last reported.
  std::optional<std::string> quarantine;            // Why the server has taken it out until it passes a trial.
  std::optional<Time> unhealthy_since;              // Set while `is_unhealthy`.
  std::vector<RunId> purges;                        // The runs whose working folders it has yet to delete.
  std::string agent_version;                        // Empty for an agent that is too old to say.
  // The longest lease that its supervisors may hold. Absent if its agent keeps no leases.
  std::optional<Duration> longest_lease;
  std::vector<AttemptKey> left_to_end;  // Such attempts that could not be adopted. It takes no work while they run.

  // Whether it can run no job at all just now. A node that has lost only its container engine is not unhealthy.
  bool is_unhealthy() const { return why_unhealthy().has_value(); }
  std::optional<std::string> why_unhealthy() const;
  std::optional<std::string> why_no_containers() const;

  // The self-test or reset that a GPU waits for, if nothing is known to be wrong with it.
  const GpuOutage* routine_outage(const std::string& uuid) const;

  const GpuCondition* condition_of(const std::string& uuid) const;
  const GpuFault* standing_fault(const std::string& uuid) const;
  std::optional<std::string> why_set_aside(const std::string& uuid) const;

  friend bool operator==(const Node&, const Node&) = default;
};
INSPAN_FIELDS(Node, name, fleet, incarnation, hardware, lost, draining, spent, conditions, returned_gpus, drained_gpus,
              other_pods, faults, quarantine, unhealthy_since, purges, agent_version, longest_lease, left_to_end)

}  // namespace inspan
