// The fields of a task. A new one is a row in this table, with a codec if none fits.
#pragma once

#include "config/schema/table.h"
#include "core/model/spec.h"

namespace inspan::config {

const Table<RunSpec>& task_table();
const Table<RunSpec>& service_keys();
const Table<RunSpec>& dev_keys();
const Table<RunSpec>& table_for(const RunSpec& spec);

// Before any other key, since it says which there are.
Result<> read_type(const Field& field, RunSpec& spec);

}  // namespace inspan::config
