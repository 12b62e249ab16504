// Formats nodes' disks for tables.
#pragma once

#include <string>
#include <vector>

#include "protocol/api/cluster.h"

namespace inspan::cli {

// Returns the disk of the node's working folders, or null if its agent has not reported one.
const NodeDisk* work_disk_of(const api::NodeView& node);

// Returns a table of every disk, or an empty text if there are none.
std::string disks_text(const std::vector<api::NodeView>& nodes);

}  // namespace inspan::cli
