// Bounds the files that inspan itself opens for a daemon's diagnostics.
#pragma once

namespace inspan::log {

// If standard error is a server.log or an agent.log that has passed 4MB, this moves its last 4MB to a file whose name
// ends in .1. The file is copied and truncated, since several processes append to it through one descriptor.
void rotate_if_large();

}  // namespace inspan::log
