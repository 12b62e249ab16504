// Checks live runs against what their users may do now, and not only what they were allowed at submission.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/people.h"
#include "server/engine/engine.h"

namespace inspan::server {

struct RunFilter {
  std::optional<std::string> user;
  std::optional<std::string> project;
};

// Applies a change of rights in the store to the live runs: it bars those that may no longer start, and lets the others
// start again. Returns the runs that this has ended, without their child runs.
Result<std::vector<RunId>> recheck_run_rights(Step& step, const RunFilter& filter);

struct RunRights {
  std::string barred;  // Why the run may not start. It is empty if it may.
  // Whether an administrator submitted the run, and has not been demoted since.
  bool has_admin_rights = false;
};

Result<RunRights> rights_of(store::Database& db, const Submission& submission);

}  // namespace inspan::server
