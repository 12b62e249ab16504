// Decides what a host job inherits of the environment from which its run was submitted.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace inspan::agent {

// Returns the variables without those that describe the caller's terminal and login, or a job or a rank that the caller
// ran in. Variables that name something on a machine are checked later, by the job's supervisor.
std::map<std::string, std::string> inheritable_variables(std::map<std::string, std::string> variables,
                                                         std::vector<std::string>& notices);

}  // namespace inspan::agent
