// The steps that run in a container before its job starts: installing the default image's tools, and starting
// Docker-in-Docker.
#pragma once

#include <map>
#include <string>

#include "agent/attempt/runtime.h"
#include "agent/container/init_link.h"

namespace inspan::container {

// Puts the default image's Python environment and tools on PATH.
void add_tool_variables(std::map<std::string, std::string>& variables);

// Runs the steps that the job needs. The container must have the job's environment by now.
Result<> set_up(InitLink& link, const attempt::Container& wanted, const attempt::PrepareContext& context);

}  // namespace inspan::container
