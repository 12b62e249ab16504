// After a restore, the store is older than the nodes. Until an administrator has seen how they differ, the cluster is
// paused: nothing starts, nothing is killed or written off, no timer fires, and no machine is rented or deleted.
#pragma once

#include "control/state.h"
#include "model/result.h"

namespace inspan::control {

inline constexpr const char* kPausedWords =
    "the cluster is paused after a restore, until an administrator runs `inspan server resume`";

Result<> on_resume(State& state, const std::string& user, Time now);

}  // namespace inspan::control
