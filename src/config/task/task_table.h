// The tables of the fields of a task, a service and a dev environment. A new field is a row in task_table.cpp, with a
// new codec if none fits. `with_flag` on the row gives the field a flag in `inspan run` and `inspan apply`.
#pragma once

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

const Table<RunSpec>& task_table();
const Table<RunSpec>& service_table();
const Table<RunSpec>& dev_table();
const Table<RunSpec>& table_for(const RunSpec& spec);

// Reads the `type` key. It must be read before any other key, since it selects the table.
Result<> read_type(const Field& field, RunSpec& spec);

}  // namespace inspan::config
