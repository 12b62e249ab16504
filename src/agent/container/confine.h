// Holds a container that has just started to its job's grant, before anything of the job's runs in it.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include <boost/json/value.hpp>

#include "agent/attempt/folder.h"

namespace inspan::container {

// Applies the job's limits and address filter to the container, and returns its cgroups in those hierarchies where it
// has its own. `details` is the engine's description of the container.
Result<cgroups::Group> confine(pid_t first_process, const boost::json::value& details, const attempt::Job& job,
                               std::vector<std::string>& notices);

// Fails, with the likely cause, unless the GPUs that the container can open are exactly the job's.
Result<> require_own_gpus(const std::vector<int>& usable_minors, const attempt::Job& job, bool is_podman);

}  // namespace inspan::container
