// Recovery after a restore from a backup, when the store is older than the nodes. Until an administrator has seen how
// they differ, the cluster is paused: nothing starts, nothing is killed or written off, no timer fires, and no machine
// is rented or deleted.
//
// An attempt that began after the backup is unrecorded. Such an attempt is adopted if its node can say whose it is and
// what it was granted. Otherwise it is left to end, and its node takes no work meanwhile.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "base/types/result.h"
#include "core/control/state.h"

namespace inspan::control {

inline constexpr const char* kPausedMessage =
    "the cluster is paused after a restore, until an administrator runs `inspan server resume`";

// The administrator's choice for all unrecorded attempts.
enum class UnrecordedPolicy : std::uint8_t { keep, kill };

// Ends the pause, and hangs up on every agent so that its next hello reconciles its node.
Result<> on_resume(State& state, const std::string& user, Time now,
                   UnrecordedPolicy unrecorded = UnrecordedPolicy::keep);

// What happens to one unrecorded attempt under `UnrecordedPolicy::keep`. An attempt that a later one has replaced is
// killed all the same.
enum class UnrecordedAction : std::uint8_t { adopted, left_to_end, killed };

// Returns the action for each attempt in the nodes' `origins`, and changes nothing.
std::map<AttemptKey, UnrecordedAction> plan_unrecorded(const State& state);

bool is_left_to_end(const Node& node, const AttemptKey& key);

// The functions below are for the other parts of the core.

// Notes the unrecorded attempts in a hello, and keeps them at once unless the cluster is paused.
void note_unrecorded(State& state, NodeState& node, const Hello& hello, const std::set<RunId>& never_stored, Time now);

// Forgets the unrecorded attempts of a run that finished during the pause. The run leaves the state, and must not then
// be mistaken for one that the store lacks.
void on_finished_while_paused(State& state, RunId id);

// Adopts, or leaves to end, the unrecorded attempts that were noted during the pause.
void keep_unrecorded(State& state, Time now);

}  // namespace inspan::control
