// Command lines, declared as data. Parsing, help and shell completion all work from the declaration.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/types/result.h"

namespace inspan::flags {

enum class Offers : std::uint8_t { nothing, files, runs };

struct Option {
  std::string names;  // "-n,--name", or "RUN" for a positional argument
  std::variant<bool*, std::string*, std::optional<std::string>*, std::optional<int>*, std::vector<std::string>*> target;
  std::string value;  // what the help calls it
  std::string help;
  bool required = false;
  Offers offers = Offers::nothing;

  bool positional() const { return !names.starts_with('-'); }
};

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
  std::function<Result<int>()> run;          // gives the exit code; a group of commands may have none
  std::vector<std::string>* rest = nullptr;  // takes what follows `--` or the first plain word, untouched
  std::string rest_name = "COMMAND [ARGUMENTS]";
  bool rest_needs_dashes = false;
  int failure_code = kFailure;
  std::vector<Command> commands;
};

// Runs the command that the arguments name, prints its error if any, and gives the exit code.
int run(const Command& program, const std::vector<std::string>& arguments);

// "-n,--name" as its two names.
std::vector<std::string> names_of(const Option& option);

}  // namespace inspan::flags
