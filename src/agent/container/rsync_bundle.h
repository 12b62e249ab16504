// The rsync bundle: a copy of the node's rsync for dev environments whose images have none.
#pragma once

#include <string>

namespace inspan::container {

// The bundle's name within the folder that is shared with the container. The bundle goes at the end of PATH.
inline constexpr const char* kRsyncBundleFolder = "lent";

// Copies rsync with its libraries and their loader, so that it needs only a shell. It does nothing on a node without
// rsync.
void install_rsync_bundle(const std::string& shared_folder);

}  // namespace inspan::container
