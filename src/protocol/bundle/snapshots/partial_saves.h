// Recognises a save of several files that was cut short between two of them, though each file is whole.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol/bundle/snapshots/snapshot_listing.h"

namespace inspan::bundle {

enum class FileOrigin : std::uint8_t { written, saved, peer };

// Groups folders into series, such as checkpoint-500 and checkpoint-1000, and sorts each by its numbers. The folders
// must be in alphabetical order.
std::vector<std::vector<std::string>> series_among(const std::vector<std::string>& folders);

// Returns the numbered folders, such as checkpoint-500, into which a job had only begun to save. Trainers load the
// folder with the highest number, so half of one would make every later attempt crash. The last of a series is partial
// if it is empty, has a torn file, or has only some of the files that the one before it has. A folder whose files were
// all saved before is never partial, and one that was renamed into place may have fewer files.
std::vector<std::string> partial_saves(const SnapshotListing& listing,
                                       const std::function<FileOrigin(const Entry&)>& origin_of);

// Returns a file that the job was about to overwrite when it was cut off, if there is one. That is a file which, in the
// last snapshot, closely followed the one that the job has just overwritten.
std::optional<std::string> next_to_overwrite(const SnapshotListing& listing, const std::map<std::string, Entry>& known,
                                             const std::vector<Time>& cuts);

}  // namespace inspan::bundle
