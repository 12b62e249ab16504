// Resolves the name or id that a user has typed to a run.
#pragma once

#include <optional>
#include <string>

#include "core/model/run.h"
#include "server/store/database.h"

namespace inspan::store {

struct NamedRun {
  Run run;
  std::optional<std::string> notice;  // This is set if the user may have meant another run.
};

// Finds the user's own latest run of that name, or else the project's latest. `PARENT.N` means child run N of the run
// that the name or id `PARENT` means. Fails as `find_run` does.
Result<NamedRun> look_up_run(Database& db, const std::string& project, const std::string& user,
                             const std::string& name_or_id);

}  // namespace inspan::store
