// Lists the files for a snapshot. While the job runs, it first waits for a moment between two of the job's saves.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "protocol/bundle/snapshots/snapshot.h"

namespace inspan::bundle {

struct SnapshotListing {
  bool is_in_checkpoint(const std::string& name) const {
    return !checkpoint.empty() && is_at_or_within(name, checkpoint);
  }

  // Returns whether the entry is a finished file of the checkpoint, other than a log.
  bool is_state(const Entry& entry) const;
  // Returns the latest of those, or null.
  const Entry* last_written() const;

  std::string checkpoint;  // The checkpoint's name in the snapshot, or empty.
  Time listed_at;
  std::map<std::string, FileListing::FoundEntry, PathOrder> found;
  std::map<std::string, Doubt> unfinished;  // The files that are being written, or were left half written.
  std::set<std::string> growing_logs;       // These are listed with the size of their finished part.
  std::set<std::string> with_half_line;     // The growing logs that have more than that.
  std::vector<std::string> notices;
};

Result<SnapshotListing> list_for_snapshot(Wire& wire, const SnapshotRequest& request);

}  // namespace inspan::bundle
