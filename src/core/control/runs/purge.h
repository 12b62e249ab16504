// Has nodes delete the working folders of finished runs.
#pragma once

#include <vector>

#include "core/control/state.h"

namespace inspan::control {

// Orders the deletion of a finished run's working folders. An array's children are runs of their own. The order is
// stored with each node that may have a folder, so a silent node carries it out when it returns. The call is
// idempotent.
void purge_work_folders(State& state, const Run& run, Time now);

// Adds the node's next purges to this step's orders, if it has any and can be told.
void send_purges(State& state, const NodeState& node);

void on_purged(State& state, NodeState& node, const std::vector<RunId>& purged);

// Logs an event for each folder that a node has deleted early.
void on_folders_removed(State& state, const NodeState& node, const std::vector<FolderRemoval>& removals, Time now);

}  // namespace inspan::control
