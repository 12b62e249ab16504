// Recognizes a job that has failed because its debugger had no terminal to read from.
#pragma once

#include <optional>
#include <string>

#include "client/client.h"

namespace inspan::cli {

// Returns a hint of `--pty` if the run has failed, and the end of its log shows Python's debugger.
std::optional<std::string> debugger_hint(client::Client& client, const api::RunView& run);

}  // namespace inspan::cli
