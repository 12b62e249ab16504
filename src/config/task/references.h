// Which ${{ NAME }} each template of a task may use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/types/result.h"
#include "core/model/spec.h"

namespace inspan::config {

// Errors have no place, and only those about a command quote it: the others' text may be a secret.
Result<> check_names_in_command(std::string_view command);
Result<> check_names_in_variable(std::string_view value);
Result<> check_names_in_login(std::string_view value);
Result<> check_names_in_probe(std::string_view value);

// Every address that the command uses is that of a job of `spec`.
Result<> check_addresses(std::string_view command, const RunSpec& spec);

// Every variable that `registry_auth` uses is in `env`, and every one that a service's probes use.
Result<> check_login_variables(const RunSpec& spec);
Result<> check_probe_variables(const RunSpec& spec);

// Puts `args` in place of every ${{ run.args }}, and drops a command that this leaves blank. Gives whether there was
// one.
Result<bool> fill_in_args(const std::vector<std::string>& args, std::vector<std::string>& commands);

}  // namespace inspan::config
