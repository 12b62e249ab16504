// The folders in which inspan keeps its files on this machine, and the lock on a data folder.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/os/file.h"

namespace inspan::os {

// Returns the folder for the CLI's logins. It may be shared between machines.
Result<std::string> config_folder();

// Returns the data folder of "server" or "agent", which belongs to this host alone and is on a local disk. The folder
// is not created.
Result<std::string> data_folder(std::string_view program);

// Creates a data folder. Locks and SQLite are not safe on a network file system, so a folder there is refused.
Result<> make_data_folder(const std::string& path);

// Locks a data folder against other processes until the returned descriptor is closed. Fails as `conflict` while
// another process holds the lock.
Result<Fd> lock_folder(const std::string& path, std::string_view program);

// Returns the process that holds a folder's lock. The kernel is asked, so the id is never a stale one from a process
// that has ended.
std::optional<pid_t> lock_holder(const std::string& path);

}  // namespace inspan::os
