// What `inspan run` and `inspan apply` share: the flags for a task, submitting it, and following it to its end.
#pragma once

#include <cstdint>
#include <vector>

#include "cli/imports.h"
#include "config/task/task.h"
#include "term/flags/command.h"

namespace inspan::cli {

// Returns where the parser is to store the value of one of a task's flags, such as "--gpu".
decltype(flags::Option::target) target_of(config::TaskFlags& task, std::string_view long_name);

std::vector<flags::Option> task_options(config::TaskFlags& task, config::ProfileChoice& profile);

// Returns the flags that restrict which machines may be rented.
std::vector<flags::Option> sourcing_options(config::TaskFlags& task);

// Reads a variable of this process, for the variables that `env` names without a value.
std::optional<std::string> environment_variable(const std::string& name);

// Builds the body of a submission. For a host job, it includes this process's environment, folder and umask.
api::Configuration configuration_of(const RunSpec& spec, const std::vector<Upload>& uploads);

// Submits a run with an idempotency key, so that retries over a restart of the server make only one run.
Result<api::RunView> submit(Client& client, const api::Configuration& configuration, const api::SubmitParams& params);

enum class OnInterrupt : std::uint8_t { stop, ask };

// Shows the job's output until the run is over, and returns the exit code. With `json`, the output goes to standard
// error, and standard output has only the finished run.
Result<int> attach(Client& client, api::RunView run, OnInterrupt on_interrupt, bool json);

}  // namespace inspan::cli
