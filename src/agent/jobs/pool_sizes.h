// Sets the variables that size libraries' thread pools and memory pools to a job's grant. Without them, libraries size
// their pools to the whole node.
#pragma once

#include <map>
#include <string>

#include "protocol/api/link.h"

namespace inspan::agent {

// Returns the number of cores, rounded down but at least one.
int whole_cpus(Millicores cpus);

// Returns the default variables for a job that states `cpu` or `memory`. A job that states neither gets none, and may
// use what the node has spare.
std::map<std::string, std::string> pool_size_variables(const api::Assignment& assignment);

}  // namespace inspan::agent
