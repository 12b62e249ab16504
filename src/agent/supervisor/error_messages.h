// Recognises the messages with which a distributed program fails, to tell a failure's cause from its effects.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace inspan::supervisor {

// Returns whether the first error in the output is a broken connection to a peer, in the words of gloo, NCCL, PyTorch's
// store or MPI. The ranks beside a crashed one report such errors too, but after that rank's own exception.
bool reports_lost_peer(std::string_view output);

// Returns whether the output has the error of a library that was given half of a file, or says that something is
// missing from the checkpoint of this name.
bool reports_unreadable_checkpoint(std::string_view output, std::string_view name);

// Returns the output's last line if that is a Python exception, other than for a broken connection to a peer.
std::optional<std::string> final_exception(std::string_view output);

}  // namespace inspan::supervisor
