// Holds live runs to what their users may do now, and not only to what they might when they submitted them.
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

// Follows a change of rights in the store: it bars the runs that may no longer start, and lets the others start again.
// Gives the runs that this has ended, without their elements.
Result<std::vector<RunId>> review_runs(Step& step, const RunFilter& filter);

struct RunRights {
  std::string barred;  // Why the run may not start. It is empty if it may.
  bool is_admins = false;
};

Result<RunRights> rights_of(store::Database& db, const Submission& submission);

}  // namespace inspan::server
