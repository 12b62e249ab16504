// Turns what py-spy or the kernel says of a process into the RankStack that the server compares.
#pragma once

#include <optional>
#include <string_view>

#include "agent/attempt/process_table.h"
#include "core/model/recovery.h"

namespace inspan::supervisor {

// Parses the output of `py-spy dump` for the stack of the main thread. Returns nothing if the output has no frames.
std::optional<RankStack> parse_python_stack(std::string_view dump);

// Describes the process by its state and the kernel function in which it sleeps.
RankStack kernel_stack(const attempt::Process& process);

}  // namespace inspan::supervisor
