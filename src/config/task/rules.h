// What must hold between a task's fields.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "config/schema/document.h"
#include "core/model/spec.h"

namespace inspan::config {

// Where a task's keys were given: in a file, a profile, a request or a flag. Errors about any other go to `whole`.
struct Origins {
  Field whole;
  std::map<std::string, Field, std::less<>> keys;

  // Its keys replace those that were added before.
  void add_all(const Field& mapping);
};

Result<> check_rules(const RunSpec& spec, const Origins& origins);

// The last step before a task can run, once nothing more will be added to it: puts in `args`, and checks the rules.
Result<> complete(RunSpec& spec, const std::vector<std::string>& args, const Origins& origins);

}  // namespace inspan::config
