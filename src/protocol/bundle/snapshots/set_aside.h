// Moves half of a save out of a checkpoint that is in the user's own folder. Only missing files are put back there, so
// every later attempt would otherwise crash on it. Nothing is deleted or overwritten: the files go to a folder beside
// the checkpoint. This code runs in a process that has the job's rights and the job's view of the machine.
//
// That happens only as the next attempt starts, when the saved files can take their place. What was learnt of the files
// at the end of the attempt that tore them waits in a hidden file beside the checkpoint.
#pragma once

#include <string>
#include <vector>

#include "protocol/bundle/snapshots/snapshot_listing.h"

namespace inspan::bundle {

struct TidyRequest {
  SnapshotRequest snapshot;
  int attempt = 0;
  // Only a file that was written between these times can be the work of an earlier attempt.
  Time from;
  Time until;
};
INSPAN_FIELDS(TidyRequest, snapshot, attempt, from, until)

// Leaves word for the next attempt that these files of the listing are torn, unless the checkpoint goes with the job.
void mark_torn_files(const SnapshotRequest& request, const SnapshotListing& listing,
                     const std::vector<std::string>& names);

// Answers MessageType::tidy.
Result<> set_aside_half_save(Wire& wire, const TidyRequest& request);

}  // namespace inspan::bundle
