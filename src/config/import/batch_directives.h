// Reads the #SBATCH, #PBS or #BSUB lines of a batch script, and translates them into the equivalent flags of `inspan
// run`.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace inspan::importing {

struct BatchDirectives {
  std::string marker;                     // The directives' prefix, such as #SBATCH.
  std::string variable_prefix;            // The prefix of the variables that the script's own scheduler sets.
  std::vector<std::string> flags;         // Each is a flag of `inspan run` with its value.
  std::vector<std::string> untranslated;  // The names of the other options.
};

// Reads the directives before the script's first command, as those schedulers do. Returns nothing if there are none.
std::optional<BatchDirectives> read_batch_directives(std::string_view script);

// Returns the words of a line up to its comment, without their quotes.
std::vector<std::string> words_before_comment(std::string_view line);

}  // namespace inspan::importing
