// Finds the working folders that a run's earlier attempts have left on this node, from which saved files are moved
// instead of being fetched again.
#pragma once

#include <string>
#include <vector>

#include "agent/attempt/folder.h"

namespace inspan::attempt {

// Where a container's job sees the last attempt's working folder, below inspan's writable folder.
inline constexpr const char* kEarlierFolderName = "earlier";

// Returns the folders that still exist, the latest first.
std::vector<std::string> earlier_work_folders(const Job& job);

}  // namespace inspan::attempt
