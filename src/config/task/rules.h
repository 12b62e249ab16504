// Validates the rules that involve several of a task's fields.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/schema/document.h"
#include "core/model/spec.h"

namespace inspan::config {

// Where each of a task's keys was given: in a file, a profile, a request or a flag. An error about any other key is
// reported at `whole`.
struct KeyLocations {
  Field whole;
  std::map<std::string, Field, std::less<>> keys;

  // Adds the mapping's keys that are not null. They replace the same keys that were added before.
  void add_all(const Field& mapping);
};

Result<> check_rules(const RunSpec& spec, const KeyLocations& locations);

// Fills in ${{ run.args }} from `args`, and checks the rules. This is the last step before a task can run, once nothing
// more will be added to it.
Result<> finalize_spec(RunSpec& spec, const std::vector<std::string>& args, const KeyLocations& locations);

}  // namespace inspan::config
