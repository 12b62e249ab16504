// Packs one snapshot of a job's files into the attempt's folder. Only the chunks that the server lacks are stored.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/attempt/snapshot_exchange.h"
#include "agent/supervisor/files/known_files.h"
#include "protocol/bundle/bundle.h"
#include "protocol/bundle/snapshots/snapshot.h"

namespace inspan::supervisor {

struct PackedSnapshot {
  Snapshot snapshot;
  std::vector<std::string> notices;
  std::optional<std::string> problem;  // Why there is no snapshot.
};
INSPAN_FIELDS(PackedSnapshot, snapshot, notices, problem)

// Returns whether the files last changed so shortly before a failure, or after it, that a save may have been under way.
bool may_be_cut_short(const Snapshot& snapshot, Time failed_at);

// Reads the snapshot from a file helper's socket into the draft store. `on_step` is called often.
PackedSnapshot pack_snapshot(os::Fd socket, const bundle::SnapshotRequest& request, const KnownFiles& known,
                             bundle::Builder::Cuts cuts, const attempt::SnapshotPaths& paths,
                             const std::function<void()>& on_step);

}  // namespace inspan::supervisor
