// What `run` and `apply` share: flags for a task, submitting it, and staying with it.
#pragma once

#include <cstdint>
#include <vector>

#include "client/client.h"
#include "config/task/task.h"
#include "term/flags/command.h"

namespace inspan::cli {

std::vector<flags::Option> task_options(config::TaskFlags& task, config::ProfileChoice& profile);

std::vector<flags::Option> sourcing_options(config::TaskFlags& task);

// For variables that `env` names without a value.
std::optional<std::string> callers_variable(const std::string& name);

// A host job's has the caller's environment, folder and umask.
api::Configuration configuration_of(const RunSpec& spec, const std::vector<Upload>& uploads);

// Safe over a restart of the server: it makes one run however often it has to ask.
Result<api::RunView> submit(Client& client, const api::Configuration& configuration, const api::SubmitParams& params);

enum class OnInterrupt : std::uint8_t { stop, ask };

// Shows the job's output until the run is over, and gives the exit code. With `json` that output goes to standard
// error, and standard output has only the finished run.
Result<int> attach(Client& client, api::RunView run, OnInterrupt on_interrupt, bool json);

}  // namespace inspan::cli
