// Decides which saved files a run's next attempt starts with, and which the server may delete.
//
// Each job saves snapshots of its own files. A gang must not start with one job's step 20 beside another's step 10, so
// the snapshots are matched into states: one snapshot for each job, all true at the same moment. Such a state is what a
// shared file system would have held at that moment.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/control/state.h"

namespace inspan::control {

// Returns the run's recovery record, which it makes if there is none.
Recovery& recovery_of(Run& run);

// Returns the hashes of all the bundles that the run may yet start from.
std::set<std::string> snapshot_bundles(const RunState& run);

// Records the snapshot that a live attempt has reported. An attempt that has been given up gets no further than its
// node's report, so it publishes nothing.
void on_snapshot(State& state, Run& run, const Attempt& attempt, Snapshot snapshot);

// Chooses the state to go on from, once the last job of an attempt has ended.
void settle_snapshots(State& state, Run& run);

// Drops all but the latest state of a live run whose next snapshot finds no room on the server.
void make_room_for_snapshot(State& state, RunId id);

// Drops what a finished run no longer needs, which is all but the latest state of a run with a `checkpoint`.
void drop_spare_snapshots(State& state, Run& run);

// Takes back the step's word on any bundle that its run has dropped and then saved again.
void keep_needed_snapshots(const State& state, std::vector<DroppedSnapshot>& dropped);

// Returns the notice that tells an attempt's user which files it starts with, or an empty string.
std::string resumption_notice(const Run& run);

}  // namespace inspan::control
