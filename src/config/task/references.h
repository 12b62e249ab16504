// Checks which ${{ NAME }} references each template of a task may use, and fills in ${{ run.args }}.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"
#include "core/model/spec.h"

namespace inspan::config {

// These check the references in one template. Their errors have no location. Only the errors about a command quote the
// reference, because the text of the other templates may be a secret.
Result<> check_names_in_command(std::string_view command);
Result<> check_names_in_variable(std::string_view value);
Result<> check_names_in_login(std::string_view value);
Result<> check_names_in_probe(std::string_view value);

// Checks that every node address that the command refers to belongs to a job of `spec`.
Result<> check_addresses(std::string_view command, const RunSpec& spec);

// These check that `env` sets every variable that `registry_auth` uses, and every variable that a service's probes use.
Result<> check_login_variables(const RunSpec& spec);
Result<> check_probe_variables(const RunSpec& spec);

// Puts `args` in place of every ${{ run.args }}, and drops any command that this leaves blank. Returns whether any
// command had that reference.
Result<bool> fill_in_args(const std::vector<std::string>& args, std::vector<std::string>& commands);

}  // namespace inspan::config
