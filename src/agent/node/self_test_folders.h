// The folders of the shares in which GPUs' self-tests run.
#pragma once

#include <functional>
#include <string>

#include "agent/disk/blocking_queue.h"
#include "agent/gpu_watch/self_test.h"

namespace inspan::agent {

// `root` gives the folder to make them in, from which a library can be preloaded, or why there is none just now. Their
// names begin with `prefix`.
ShareFolders share_folders_on(BlockingQueue& disk, std::string prefix, std::function<Result<std::string>()> root);

}  // namespace inspan::agent
