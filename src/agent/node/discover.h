// What this machine has to offer, from the machine itself and the agent's flags.
#pragma once

#include "agent/container/container.h"
#include "agent/gpu_watch/inventory.h"
#include "agent/jobs/job.h"
#include "agent/link/identity.h"
#include "term/flags/daemons.h"

namespace inspan::agent {

struct Description {
  Hardware machine;  // This has no GPUs, since those can change while the agent runs.
  std::optional<std::string> engine;
  std::optional<api::Caller> pod_image;  // as in Host
  std::optional<std::string> blocks;     // as the flag gives it
  Bytes memory_for_host;                 // How much is left for jobs' own memory where GPUs take theirs from it too.
  Bytes physical_memory;
  std::string engine_problem;  // The one of the machine's `problems` that says why it has no engine, if any does.

  void set_engine(const container::Engine& found);

  // What the node offers with these GPUs.
  Hardware with(const GpuInventory& inventory) const;
};

// The GPUs that the agent with this folder last found.
std::vector<Gpu> load_known_gpus(const std::string& folder);
void save_known_gpus(const std::string& folder, const std::vector<Gpu>& gpus);

inline constexpr const char* kTokenVariable = "INSPAN_JOIN_TOKEN";

// It changes nothing. A flag that does not suit the machine is `invalid`.
Result<Description> describe_node(const flags::AgentFlags& given, const GpuInventory& inventory);

// Sets up the node's cgroup, and adds what that enforces to the description.
Host prepare_host(const Identity& identity, Description& description, const GpuInventory& inventory);

}  // namespace inspan::agent
