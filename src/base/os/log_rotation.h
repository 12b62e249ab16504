// Rotation of the log files that inspan itself opens for a daemon's diagnostics.
#pragma once

namespace inspan::log {

// Rotates standard error if it is a server.log or an agent.log that has passed 4MB: its last 4MB move to a file whose
// name ends in .1. The file is copied and truncated (logrotate's copytruncate), since several processes append to it
// through one descriptor.
void rotate_if_large();

}  // namespace inspan::log
