// What `why` and a plan both say of a run that must wait.
#pragma once

#include "protocol/api/runs.h"
#include "term/table.h"

namespace inspan::cli {

// Rows for its position, its estimated start and the changes that would start it now.
void add_outlook(const api::Why& why, Table& facts);

}  // namespace inspan::cli
