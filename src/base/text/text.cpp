#include "base/text/text.h"

#include <algorithm>
#include <numeric>

#include <boost/algorithm/string/replace.hpp>
#include <boost/nowide/utf/utf.hpp>
#include <fmt/core.h>

namespace inspan {
namespace {

char folded(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// Returns the Damerau-Levenshtein distance (optimal string alignment) between two words. A change of case is free, and
// swapping neighbours is one edit.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = folded(a[i - 1]) == folded(b[j - 1]) ? 0 : 1;
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (i > 0) text += separator;
    text += parts[i];
  }
  return text;
}

std::string listed(const std::vector<std::string>& parts, std::string_view conjunction) {
  if (parts.size() < 2) return joined(parts, "");
  return fmt::format("{} {} {}", joined({parts.begin(), parts.end() - 1}, ", "), conjunction, parts.back());
}

bool equals_ignore_case(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, folded, folded);
}

bool contains_ignore_case(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::any_of(names, [name](const std::string& each) { return equals_ignore_case(each, name); });
}

std::string counted(std::int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::optional<std::string> closest_match(std::string_view typed, const std::vector<std::string>& candidates) {
  constexpr std::size_t kMaxWordLength = 100;
  if (typed.size() > kMaxWordLength) return std::nullopt;
  std::optional<std::string> best;
  std::size_t fewest = std::max<std::size_t>(1, (typed.size() + 1) / 3) + 1;
  for (const std::string& candidate : candidates) {
    if (const std::size_t edits = edit_distance(typed, candidate); edits < fewest) {
      fewest = edits;
      best = candidate;
    }
  }
  return best;
}

std::string printable(std::string_view text) {
  namespace utf = boost::nowide::utf;
  std::string safe;
  for (const auto* next = text.begin(); next != text.end();) {
    const auto* const start = next;
    const utf::code_point point = utf::utf_traits<char>::decode(next, text.end());
    const bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    if (control || point == utf::illegal || point == utf::incomplete) {
      next = start + 1;
      safe += point == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<unsigned char>(*start));
    } else {
      safe.append(start, next);
    }
  }
  return safe;
}

std::string shell_line(const std::vector<std::string>& words) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%";
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    const bool plain = !word.empty() && word.find_first_not_of(kPlain) == std::string::npos;
    quoted.push_back(plain ? word : "'" + boost::replace_all_copy(word, "'", "'\\''") + "'");
  }
  return joined(quoted, " ");
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kMaxExcerptLength = 60;
  if (text.size() <= kMaxExcerptLength) return printable(text);
  std::size_t end = kMaxExcerptLength;
  // The cut must not fall inside a UTF-8 character.
  while (end > kMaxExcerptLength - 3 && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80) --end;
  return printable(text.substr(0, end)) + "...";
}

std::string shown(std::string_view text) {
  return "'" + excerpt(text) + "'";
}

}  // namespace inspan
