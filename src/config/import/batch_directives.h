// Reads the #SBATCH, #PBS or #BSUB lines of a batch script, to say which flags ask inspan for the same.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace inspan::importing {

struct BatchDirectives {
  std::string marker;                     // Such as #SBATCH.
  std::string variable_prefix;            // That of the variables which the script's own scheduler sets.
  std::vector<std::string> flags;         // Each is a flag of `inspan run` with its value.
  std::vector<std::string> untranslated;  // The names of the other options.
};

// As for those schedulers, only the lines before the first command count. It is absent if there are none.
std::optional<BatchDirectives> read_batch_directives(std::string_view script);

// The words of a line up to its comment, without their quotes.
std::vector<std::string> words_before_comment(std::string_view line);

}  // namespace inspan::importing
