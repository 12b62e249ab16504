#include "term/flags/wrap.h"

#include <algorithm>

namespace inspan::flags {

std::string wrapped(std::string_view line, std::size_t width, std::size_t indent) {
  std::string text;
  std::string rest(line);
  while (rest.size() > width) {
    std::size_t gap = rest.rfind(' ', width);
    if (gap == std::string::npos || gap <= indent) gap = rest.find(' ', std::max(width, indent + 1));
    const std::size_t next_word = rest.find_first_not_of(' ', gap);
    if (next_word == std::string::npos) break;
    text += rest.substr(0, gap) + "\n";
    rest.replace(0, next_word, indent, ' ');
  }
  return text + rest;
}

}  // namespace inspan::flags
