// String helpers for wording messages and tables.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace inspan {

std::string joined(const std::vector<std::string>& parts, std::string_view separator);

// These functions compare without regard to the case of ASCII letters.
bool equals_ignore_case(std::string_view a, std::string_view b);
bool contains_ignore_case(const std::vector<std::string>& names, std::string_view name);

// Joins the parts as English does: "a", "a and b", "a, b and c".
std::string listed(const std::vector<std::string>& parts, std::string_view conjunction = "and");

// Returns a count with its noun: "1 GPU", "2 GPUs".
std::string counted(std::int64_t count, std::string_view noun);

// Returns the candidate that `typed` is most likely a misspelling of, if any is close. It serves "did you mean" hints.
std::optional<std::string> closest_match(std::string_view typed, const std::vector<std::string>& candidates);

// Makes untrusted text safe for one line of a terminal or of JSON: control characters and bytes that are not UTF-8
// become \xNN.
std::string printable(std::string_view text);

// Returns a command line, quoted as it would be typed to a shell.
std::string shell_line(const std::vector<std::string>& words);

// Returns a user's text, safe to print and cut when it is long.
std::string excerpt(std::string_view text);

// Returns the excerpt in quotes.
std::string shown(std::string_view text);

}  // namespace inspan
