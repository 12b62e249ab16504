// What a host job inherits of the environment that its run was submitted from.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace inspan::agent {

// Leaves out the variables that describe the caller's terminal and login, or a job or a rank that the caller ran in.
// Those that name something on a machine are checked later, by the job's supervisor.
std::map<std::string, std::string> inheritable(std::map<std::string, std::string> variables,
                                               std::vector<std::string>& notices);

}  // namespace inspan::agent
