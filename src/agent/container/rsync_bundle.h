// The node's rsync, for dev environments whose images have none.
#pragma once

#include <string>

namespace inspan::container {

// In the folder that is shared with the container. It goes at the end of PATH.
inline constexpr const char* kLentFolder = "lent";

// With its libraries and their loader, so that it needs only a shell. Does nothing on a node that has none.
void lend_rsync(const std::string& shared_folder);

}  // namespace inspan::container
