// The fields that only a service has, and those that only a dev environment has.
#pragma once

#include <vector>

#include "config/schema/table.h"
#include "config/task/rules.h"

namespace inspan::config {

// For a spec that has `service`, or `dev`.
std::vector<Row<RunSpec>> service_rows();
std::vector<Row<RunSpec>> dev_rows();

Result<> check_service(const RunSpec& spec, const Origins& origins);

}  // namespace inspan::config
