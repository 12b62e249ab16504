// What is kept about a node.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/condition.h"
#include "model/describe.h"
#include "model/hardware.h"
#include "model/pod.h"

namespace inspan {

enum class NodeStatus : std::uint8_t { running, idle, draining, unknown, lost };
INSPAN_VALUES(NodeStatus, running, idle, draining, unknown, lost)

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

  const GpuCondition* condition_of(const std::string& uuid) const;
  const GpuFault* standing_fault(const std::string& uuid) const;
  std::optional<std::string> why_set_aside(const std::string& uuid) const;

  friend bool operator==(const Node&, const Node&) = default;
};
INSPAN_FIELDS(Node, name, fleet, incarnation, hardware, lost, draining, spent, conditions, returned_gpus, drained_gpus,
              other_pods)

}  // namespace inspan
