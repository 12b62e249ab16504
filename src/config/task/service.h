// The rows for the fields that only a service has, and for those that only a dev environment has.
#pragma once

#include <vector>

#include "config/schema/table.h"
#include "config/task/rules.h"

namespace inspan::config {

// The rows of these two functions require that the spec's `service` or `dev`, respectively, is set.
std::vector<Row<RunSpec>> service_rows();
std::vector<Row<RunSpec>> dev_rows();

Result<> check_service(const RunSpec& spec, const KeyLocations& locations);

}  // namespace inspan::config
