// Command lines, declared as data. Parsing, help, man pages and shell completion all work from the same declaration.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/types/result.h"

namespace inspan::flags {

// What shell completion suggests for an option's value.
enum class Completion : std::uint8_t { nothing, files, runs };

// A flag or a positional argument. The parser stores its value through `target`, which must outlive the parsing.
struct Option {
  std::string names;  // "-n,--name" for a flag, or "RUN" for a positional argument.
  std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int>*, std::vector<std::string>*> target;
  std::string value;  // The placeholder for the value in the help, such as FILE.
  std::string help;
  bool required = false;
  Completion completion = Completion::nothing;

  bool positional() const { return !names.starts_with('-'); }
};

// The exit codes of a command that has failed.
inline constexpr int kFailure = 1;
inline constexpr int kBadInput = 2;

inline bool is_bad_input(const Error& error) {
  return error.kind == ErrorKind::invalid || error.kind == ErrorKind::too_large;
}

struct Command {
  std::string name;
  std::string summary;
  std::string examples;
  std::vector<Option> options;
  std::function<Result<int>()> run;  // Returns the exit code. A group of subcommands may have no function.
  std::vector<std::string>* trailing_args = nullptr;  // Receives, unparsed, what follows `--` or the first plain word.
  std::string trailing_args_name = "COMMAND [ARGUMENTS]";
  bool trailing_args_need_dashes = false;
  int failure_code = kFailure;
  std::vector<Command> commands;
  std::string heading = "Commands";  // The heading under which its parent's help lists this command.
  // Returns what to write in place of a flag that the command lacks, if it knows. It gets the words from that flag on.
  std::function<std::optional<std::string>(const std::vector<std::string>& words)> hint_for_flag;
};

// Runs the command that the arguments name, prints its error if it fails, and returns the exit code.
int run(const Command& program, const std::vector<std::string>& arguments);

// Splits "-n,--name" into its two names.
std::vector<std::string> names_of(const Option& option);

}  // namespace inspan::flags
