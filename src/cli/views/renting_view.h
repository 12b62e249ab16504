// Formats rented machines as tables and phrases. A table begins with a blank line, and a table with no rows is an empty
// text.
#pragma once

#include <string>

#include "protocol/api/cluster.h"

namespace inspan::cli {

std::string fleets_text(const api::ClusterState& state);
std::string launches_text(const api::ClusterState& state);  // The text includes the latest failed launches.

// Says what a plan would rent, and at what price. The plan must have `may_rent` set.
std::string rents_text(const api::Plan& plan);

}  // namespace inspan::cli
