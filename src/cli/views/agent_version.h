// How a table shows the version of a node's agent.
#pragma once

#include <string>

#include "protocol/api/cluster.h"

namespace inspan::cli {

// An agent that does not say its version is older than any that does.
inline std::string agent_version_text(const api::NodeView& node) {
  return node.agent_version.value_or("older");
}

}  // namespace inspan::cli
