// Gives a host job's working folder the same path at each attempt, since trainers write that path into their
// checkpoints. Lightning, for one, forgets its best model and its last file's name if the path has changed.
//
// The folder has that path only while the job runs. Meanwhile the attempt's own path is a link to it, and afterwards
// the folder takes the link's place.
#pragma once

#include <optional>
#include <string>

#include "agent/attempt/folder.h"

namespace inspan::supervisor {

// Returns the new folder, or nothing if the job needs none or another attempt still has the path.
std::optional<std::string> make_steady_folder(const attempt::Job& job);

// Gives the folder of a job that has ended the attempt's own path, and returns that. Without such a folder, it does
// nothing.
std::optional<std::string> retire_steady_folder(const attempt::Record& record, int rank);

}  // namespace inspan::supervisor
