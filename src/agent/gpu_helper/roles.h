// The helper's side of the protocol: what the agent's program does when it is run as `inspan-agent gpu-helper ROLE`.
#pragma once

#include <span>
#include <string>

#include "agent/gpu_helper/protocol.h"

namespace inspan::gpu_helper {

// Runs a role and exits. `arguments` are those that follow kCommand.
[[noreturn]] void run_role(std::span<const std::string> arguments);

// Sends a message to the agent, or ends the process if the agent has gone. Any thread may call it.
void send(const Message& message);

// Runs the monitor role. It returns only if the machine has no GPU to report on.
void monitor_gpus(const gpus::SkippedCards& crashing_cards);

HelperResult test_cuda();
HelperResult test_share(std::size_t limit_bytes);

}  // namespace inspan::gpu_helper
