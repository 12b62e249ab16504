// Lists the files for a snapshot. While the job runs, it first waits for a moment between two of the job's saves.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "protocol/bundle/snapshot.h"

namespace inspan::bundle {

struct SnapshotListing {
  bool is_in_checkpoint(const std::string& name) const {
    return !checkpoint.empty() && is_at_or_within(name, checkpoint);
  }

  std::string checkpoint;  // The checkpoint's name in the snapshot, or empty.
  Time listed_at;
  std::map<std::string, FileListing::FoundEntry, PathOrder> found;
  std::map<std::string, Doubt> unfinished;  // The files that are being written, or were left half written.
  std::vector<std::string> notices;
};

Result<SnapshotListing> list_for_snapshot(Wire& wire, const SnapshotRequest& request);

}  // namespace inspan::bundle
