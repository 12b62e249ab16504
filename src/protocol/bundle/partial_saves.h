// Recognises a numbered folder, such as checkpoint-500, into which a job had only begun to save. Trainers load the
// folder with the highest number, so half of one would make every later attempt crash.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "protocol/bundle/snapshot_listing.h"

namespace inspan::bundle {

enum class FileOrigin : std::uint8_t { written, saved, peer };

// Returns the names of those folders. The last of a series is partial if it is empty, has a torn file, or has only some
// of the files that the one before it has. A folder whose files were all saved before is never partial.
std::vector<std::string> partial_saves(const SnapshotListing& listing,
                                       const std::function<FileOrigin(const Entry&)>& origin_of);

}  // namespace inspan::bundle
