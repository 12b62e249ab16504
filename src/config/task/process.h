// The fields that become a job's process: its commands, arguments and variables. Their limits keep exec within
// Linux's own, which are 128KB for one string and, with the usual stack, 2MB for all.
#pragma once

#include <string>
#include <vector>

#include "config/schema/table.h"
#include "config/task/task.h"
#include "core/model/spec.h"

namespace inspan::config {

extern const Codec<std::vector<std::string>> kCommands;
extern const Codec<std::vector<std::string>> kArgv;
extern const Codec<Variables> kEnv;
extern const Codec<std::string> kShell;
extern const Codec<std::vector<std::string>> kEntrypoint;  // a list, or a line that is split as a shell would

struct Variable {
  std::string name;
  std::optional<std::string> value;
  Field place;
};

// The entries of `env` in their order, repeats included.
Result<std::vector<Variable>> list_variables(const Field& env);

// NAME=value or NAME.
Result<Variable> read_assignment(const Field& field);

// Errors have no place, and never hold a value. What `look_up` finds is plain text, and it gives the template of that.
Result<std::string> look_up(const std::string& name, const Lookup& lookup);
Result<> check_sizes(const Variables& variables);
Result<> check_sizes(const std::vector<std::string>& commands);

}  // namespace inspan::config
