// Creates and removes the folders of the shares in which GPUs' self-tests run.
#pragma once

#include <functional>
#include <string>

#include "agent/disk/blocking_queue.h"
#include "agent/gpu_watch/self_test.h"

namespace inspan::agent {

// Returns the functions that do so on `disk`. `root` returns the parent folder, from which a library can be preloaded,
// or an error that says why there is none just now. The folders' names begin with `prefix`.
ShareFolders share_folders_on(BlockingQueue& disk, std::string prefix, std::function<Result<std::string>()> root);

}  // namespace inspan::agent
