// Parses the decimal number at the start of a size, a count or a duration.
#pragma once

#include <optional>
#include <string_view>

namespace inspan {

// Removes the leading number, and the blanks after it, from `text`, and returns the number. It has no sign and is never
// NaN. A number that a double cannot hold comes back as infinity, which is past every limit.
std::optional<double> take_number(std::string_view& text);

// Parses a text that is only such a number, apart from blanks.
std::optional<double> parse_number(std::string_view text);

// Parses a text that is one to nine digits and nothing else.
std::optional<int> parse_digits(std::string_view text);

}  // namespace inspan
