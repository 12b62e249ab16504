// Codecs for the fields that become a job's process: its commands, arguments and variables. Their limits keep exec
// within Linux's own, which are 128KB for one string and, with the usual stack size, 2MB for all strings.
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
// This reads a list, or a line that is split into words as a shell would split it.
extern const Codec<std::vector<std::string>> kEntrypoint;

// An entry of `env`. An entry without a value takes the one in the caller's environment.
struct Variable {
  std::string name;
  std::optional<std::string> value;
  Field location;
};

// Returns the entries of `env` in their order, duplicates included.
Result<std::vector<Variable>> list_variables(const Field& env);

// Reads NAME=value or NAME.
Result<Variable> read_variable(const Field& field);

// Finds a variable's value with `lookup`. The value is plain text, so it is returned escaped, as a template that
// expands to it.
//
// The errors of these three functions have no location, and never contain a value.
Result<std::string> look_up_variable(const std::string& name, const VariableLookup& lookup);
Result<> check_sizes(const Variables& variables);
Result<> check_sizes(const std::vector<std::string>& commands);

}  // namespace inspan::config
