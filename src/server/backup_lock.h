// The lock that keeps the server from deleting old files while another process backs them up. A backup's state names
// the snapshots that runs had when it began, and runs may replace those long before their files have been copied.
#pragma once

#include <functional>

#include "server/store/store.h"

namespace inspan::server {

// Calls `work` with the lock shared, once no deletion is under way. The lock ends with the process at the latest.
Result<> while_files_are_held(const store::Store& store, const std::function<Result<>()>& work);

// Calls `work` unless a backup holds the files, and returns whether it did. `state` is the thread's connection to the
// store.
Result<bool> unless_files_are_held(const store::Store& store, store::Database& state,
                                   const std::function<Result<>()>& work);

}  // namespace inspan::server
