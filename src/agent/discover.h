// What this machine has to offer, from the machine itself and the agent's flags.
#pragma once

#include "agent/gpus/gpus.h"
#include "agent/identity.h"
#include "agent/job.h"
#include "flags/daemons.h"

namespace inspan::agent {

struct Description {
  Hardware hardware;  // but for what is enforced
  std::optional<std::string> engine;
  std::optional<api::Caller> pod_image;  // as in Host
};

inline constexpr const char* kTokenVariable = "INSPAN_JOIN_TOKEN";

// It changes nothing. A flag that does not suit the machine is `invalid`.
Result<Description> describe_node(const flags::AgentFlags& given, const gpus::Devices& devices);

// Sets up the node's cgroup.
Host prepare_host(const Identity& identity, const Description& description);

}  // namespace inspan::agent
