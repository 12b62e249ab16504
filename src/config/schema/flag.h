// The declaration of a command-line flag that sets a key of a task, and the values that the user typed for such flags.
// A flag is declared on its key's row, with `Row::with_flag`.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace inspan::config {

// The help lists flags by group, in this order, and they are applied in the same order. Within a group, the flags have
// the order of their rows.
enum class FlagGroup : std::uint8_t { name, gpus, placement, ports, start, running, renting, offers };

struct Flag {
  FlagGroup group;
  std::string_view names;       // The names are written as "--gpu", or as "-n,--name" with a short one.
  std::string_view value_name;  // The placeholder in the help, such as SIZE. It is empty for a switch.
  std::string_view help;
  bool repeats = false;                    // The flag may be given several times, and its values make a list.
  bool names_a_run = false;                // Shell completion suggests the names of runs for the value.
  std::string_view switch_value = "true";  // The value that a switch gives to its key.

  std::string_view long_name() const { return names.substr(names.find("--")); }
};

// What was typed for one flag: a bool for a switch, a list for a flag that repeats, and optional text for any other.
using FlagValue = std::variant<bool, std::optional<std::string>, std::vector<std::string>>;

// The values of flags by their long names, such as "--gpu".
using FlagValues = std::map<std::string, FlagValue, std::less<>>;

bool is_given(const FlagValues& values, std::string_view long_name);

}  // namespace inspan::config
