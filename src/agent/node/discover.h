// Discovers what this machine has to offer, from the machine itself and from the agent's flags.
#pragma once

#include "agent/container/container.h"
#include "agent/gpu_watch/inventory.h"
#include "agent/jobs/launch.h"
#include "agent/link/identity.h"
#include "term/flags/daemons.h"

namespace inspan::agent {

// The parts of a node's description that do not depend on its GPUs.
struct NodeDescription {
  Hardware machine;  // The hardware without its GPUs, since those can change while the agent runs.
  // The container engine's socket.
  std::optional<std::string> engine;
  std::optional<api::CallerContext> pod_image;  // See HostInfo::pod_image.
  std::optional<std::string> blocks;            // The value of --blocks.
  // The memory that is left for jobs' own use on a node whose GPUs take theirs from the same memory.
  Bytes memory_for_host;
  Bytes physical_memory;
  std::string engine_problem;  // The entry of `machine.problems` that says why the node has no engine, if there is one.

  void set_engine(const container::Engine& found);

  // Returns the hardware that the node offers with these GPUs.
  Hardware hardware_with(const GpuInventory& inventory) const;
};

// Loads or saves the GPUs that the agent with this data folder last found.
std::vector<Gpu> load_known_gpus(const std::string& folder);
void save_known_gpus(const std::string& folder, const std::vector<Gpu>& gpus);

inline constexpr const char* kTokenVariable = "INSPAN_JOIN_TOKEN";

// Describes the machine without changing anything on it. A flag that does not suit the machine is an `invalid` error.
Result<NodeDescription> describe_node(const flags::AgentFlags& given, const GpuInventory& inventory);

// Sets up the node's cgroup, and adds to the description which limits the cgroup enforces.
HostInfo prepare_host(const Identity& identity, NodeDescription& description, const GpuInventory& inventory);

}  // namespace inspan::agent
