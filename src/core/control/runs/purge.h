// Has nodes delete the working folders of finished runs.
#pragma once

#include <vector>

#include "core/control/state.h"

namespace inspan::control {

// The run must have finished. An array's elements are runs of their own. The order is stored with each node that may
// have a folder, so a node that is silent carries it out when it returns. Safe to repeat.
void purge_work_folders(State& state, const Run& run, Time now);

// Has the step's orders to the node carry its next purges, if it has any and can be told.
void send_purges(State& state, const NodeState& node);

void on_purged(State& state, NodeState& node, const std::vector<RunId>& purged);

// Announces the folders that a node has deleted before their time.
void on_folders_removed(State& state, const NodeState& node, const std::vector<FolderRemoval>& removals, Time now);

}  // namespace inspan::control
