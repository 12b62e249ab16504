// Tells libraries what a job was granted. Left alone, they size themselves to the whole node.
#pragma once

#include <map>
#include <string>

#include "protocol/api/link.h"

namespace inspan::agent {

// Rounded down, but at least one.
int whole_cpus(Millicores cpus);

// The defaults for a job that states `cpu` or `memory`. One that leaves them out may use what the node has spare.
std::map<std::string, std::string> pool_size_variables(const api::Assignment& assignment);

}  // namespace inspan::agent
