// Reads a snapshot of a job's checkpoint and outputs for its supervisor. This code runs in a process that has the job's
// rights and the job's view of the machine.
//
// A file that is being written is never read as if it were whole: the snapshot has its last saved version, or lacks it.
// Where that would mix two of the job's checkpoints, or leave it with none, no snapshot is taken at all. Logs are
// exempt from that, since they are open for as long as the job runs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/bundle/outputs.h"

namespace inspan::bundle {

// What is thought of a file that was not closed in peace. Where several apply to one file, the last in this list
// counts.
enum class Doubt : std::uint8_t {
  open,       // The file is being written.
  torn,       // The file may be half of a save.
  lingering,  // The file is no part of a save, since it has been open for longer than one takes. It is not read either.
  growing,    // The file is a log that is still open, and is saved as far as it has got.
  none,       // The file is a log, any part of which is worth having.
};
INSPAN_VALUES(Doubt, open, torn, lingering, growing, none)

inline bool is_part_of_save(Doubt doubt) {
  return doubt == Doubt::open || doubt == Doubt::torn;
}

// Describes the files at `path`, or anywhere if that is empty, whose last write was between these times.
struct Suspicion {
  std::string path;
  Time from;
  std::optional<Time> until;
  Doubt doubt = Doubt::torn;
  std::int64_t inode = 0;  // If this is known, the file is also found under the names of its hard links.
};
INSPAN_FIELDS(Suspicion, path, from, until, doubt, inode)

struct SnapshotRequest {
  std::string top;  // The name of the folder that has all the snapshot's entries.
  std::optional<std::string> checkpoint;
  std::vector<std::string> outputs;
  Bytes limit;
  Scratch scratch;
  Time known_at;                  // When the known entries were true.
  std::optional<Duration> every;  // The time between snapshots, or nothing once the job has ended.
  std::vector<Suspicion> suspicions;
  std::vector<Time> cuts;  // When the job, or a process that writes for it, was ended at a moment not of its choice.
  int job = 0;
  bool has_peers = false;
  bool ended_cleanly = false;  // The job has ended at a moment of its own choice, so no save is under way.
};
INSPAN_FIELDS(SnapshotRequest, top, checkpoint, outputs, limit, scratch, known_at, every, suspicions, cuts, job,
              has_peers, ended_cleanly)

// As in Snapshot.
struct SnapshotTimes {
  Time changed_at;
  Time checked_at;
};
INSPAN_FIELDS(SnapshotTimes, changed_at, checked_at)

// No log grows this much within `log_age`, so such a file belongs to a save that is still going on.
inline constexpr Bytes kGrowthOfSave = kMegabyte;

// Returns for how long a file must stay open to count as a log.
Duration log_age(Duration every);

// Answers MessageType::save.
Result<> send_snapshot(Wire& wire, const SnapshotRequest& request);

}  // namespace inspan::bundle
