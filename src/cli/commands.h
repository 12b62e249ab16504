// Declares the CLI's commands. Each is defined in a file under commands/, with an Args struct that its flags fill in.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/imports.h"
#include "term/flags/command.h"

namespace inspan::cli {

// The flags that most commands have.
struct CommonArgs {
  std::optional<std::string> project;
  bool json = false;
};

// Adds --project and --json to a command whose other options point into `args`, and makes the command call `act`.
template <class Args>
flags::Command with_common_flags(flags::Command command, const std::shared_ptr<Args>& args,
                                 Result<int> (*act)(const Args&)) {
  command.options.push_back(
      {"--project", &args->project, "NAME", "The project (default: INSPAN_PROJECT, or your usual project)"});
  command.options.push_back({"--json", &args->json, "", "Print JSON"});
  command.run = [args, act] { return act(*args); };
  return command;
}

inline flags::Option run_argument(std::string& run) {
  return {"RUN", &run, "", "A run's name or id", true, flags::Completion::runs};
}

flags::Command run_command();
flags::Command apply_command();
flags::Command validate_command();
flags::Command import_command();
flags::Command ps_command();
flags::Command show_command();
flags::Command why_command();
flags::Command logs_command();
flags::Command metrics_command();
flags::Command wait_command();
flags::Command stop_command();
flags::Command exec_command();
flags::Command attach_command();
flags::Command cp_command();
flags::Command status_command();
flags::Command usage_command();
flags::Command top_command();
flags::Command ui_command();
flags::Command delete_command();
flags::Command fleet_command();
flags::Command offer_command();
flags::Command volume_command();
flags::Command node_command();
flags::Command user_command();
flags::Command project_command();
flags::Command token_command();
flags::Command secret_command();
flags::Command login_command();
flags::Command context_command();
flags::Command event_command();
flags::Command server_command(const std::vector<std::string>& arguments);
flags::Command resume_command();
flags::Command agent_command(const std::vector<std::string>& arguments);
flags::Command doctor_command(std::vector<std::string> arguments);
flags::Command simulate_command(const std::vector<std::string>& arguments);
flags::Command completion_command();

// Stops runs as `inspan stop` does, and returns the exit code.
Result<int> stop_runs(std::vector<std::string> runs, const CommonArgs& common, bool yes);

// The hidden command that the completion scripts call.
inline constexpr const char* kCompleteWord = "__complete";
// Prints the completions of the last word, which is the one being typed.
void print_completions(const flags::Command& program, const std::vector<std::string>& words);

}  // namespace inspan::cli
