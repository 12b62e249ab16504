// A node's disks in tables.
#pragma once

#include <string>
#include <vector>

#include "protocol/api/cluster.h"

namespace inspan::cli {

// The disk of the node's working folders, if its agent has reported one.
const NodeDisk* work_disk_of(const api::NodeView& node);

// A table of every disk, or nothing if there are none.
std::string disks_text(const std::vector<api::NodeView>& nodes);

}  // namespace inspan::cli
