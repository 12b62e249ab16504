// Checks the variables that a host job inherits from its caller. They may name files or sockets that exist where the
// run was submitted and not on this node.
#pragma once

#include <string>
#include <vector>

#include "agent/attempt/folder.h"

namespace inspan::supervisor {

// Removes each of the caller's variables that is of no use on this node, with a notice where the user would miss it. A
// TMPDIR that cannot be written is removed too, whoever set it. The call must be made with the rights of the job's
// account.
void drop_invalid_variables(attempt::Job& job, std::vector<std::string>& notices);

}  // namespace inspan::supervisor
