// Formats the version of a node's agent for a table.
#pragma once

#include <string>

#include "protocol/api/cluster.h"

namespace inspan::cli {

// Returns "older" for an agent that does not report its version, since it is older than any that does.
inline std::string agent_version_text(const api::NodeView& node) {
  return node.agent_version.value_or("older");
}

}  // namespace inspan::cli
