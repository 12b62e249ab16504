// Finds the runs that a submission names under `after`. They are looked up on a request thread, since there may be a
// thousand large ones, and the engine then only checks the status of each.
#pragma once

#include <memory>
#include <vector>

#include "server/http/call.h"

namespace inspan::server {

struct NamedDependency {
  std::shared_ptr<const Submission> run;  // This copy has only the id, the name and the user.
  Status status = Status::pending;        // The status at the look-up, which may have changed since.
  bool needs_success = true;
};

Result<std::vector<NamedDependency>> find_dependencies(const Call& call, StoreReaders& store, const RunSpec& spec);

// Returns the dependencies that have not ended. Fails if one has ended in a way that rules the user's run out.
Result<std::vector<Prerequisite>> prerequisites_among(const std::vector<NamedDependency>& dependencies,
                                                      const std::string& user, Step& step);

}  // namespace inspan::server
