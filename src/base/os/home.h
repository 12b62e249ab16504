// Where inspan keeps things on this machine.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/os/file.h"

namespace inspan::os {

// For the CLI's logins, which may be shared between machines.
Result<std::string> config_folder();

// For the data of "server" or "agent": of this host alone, and on a local disk. It is not created.
Result<std::string> data_folder(std::string_view program);

// Creates a data folder. Locks and SQLite are not safe on a network file system, so one there is refused.
Result<> make_data_folder(const std::string& path);

// Keeps other processes out of a data folder until the descriptor closes. Fails as `conflict` while one has it.
Result<Fd> claim_folder(const std::string& path, std::string_view program);

// The process that has claimed it, as the kernel knows; never an id left behind by one that has ended.
std::optional<pid_t> claimant(const std::string& path);

}  // namespace inspan::os
