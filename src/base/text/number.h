// The decimal number at the start of a size, a count or a duration.
#pragma once

#include <optional>
#include <string_view>

namespace inspan {

// Removes the number, and the blanks after it, from `text`. It has no sign and is never NaN; one that a double cannot
// hold comes back as infinity, which is past every limit.
std::optional<double> take_number(std::string_view& text);

// The same, when the number is all there is.
std::optional<double> only_number(std::string_view text);

// One to nine digits, and nothing else.
std::optional<int> only_digits(std::string_view text);

}  // namespace inspan
