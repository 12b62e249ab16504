// Rented machines as tables and phrases. A table begins with a blank line, and one with no rows is empty.
#pragma once

#include <string>

#include "protocol/api/cluster.h"

namespace inspan::cli {

std::string fleets_text(const api::ClusterState& state);
std::string launches_text(const api::ClusterState& state);  // and the latest failures

// For a plan that may rent.
std::string rents_text(const api::Plan& plan);

}  // namespace inspan::cli
