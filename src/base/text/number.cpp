#include "base/text/number.h"

#include <charconv>
#include <limits>

#include "base/text/ascii.h"

namespace inspan {

std::optional<double> take_number(std::string_view& text) {
  if (text.empty() || (!is_digit(text.front()) && text.front() != '.')) return std::nullopt;
  double number = std::numeric_limits<double>::infinity();
  const auto [end, code] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (code == std::errc::invalid_argument) return std::nullopt;
  text = trimmed(text.substr(end - text.data()));
  return number;
}

std::optional<double> parse_number(std::string_view text) {
  text = trimmed(text);
  const std::optional<double> number = take_number(text);
  return text.empty() ? number : std::nullopt;
}

std::optional<int> parse_digits(std::string_view text) {
  if (text.empty() || text.size() > 9 || !std::all_of(text.begin(), text.end(), is_digit)) return std::nullopt;
  return static_cast<int>(*parse_number(text));
}

}  // namespace inspan
