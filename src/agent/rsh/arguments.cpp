#include "agent/rsh/arguments.h"

#include "base/text/text.h"

namespace inspan::rsh {

Result<Arguments> parse_arguments(const std::vector<std::string>& words) {
  constexpr std::string_view kTakeValues = "BbcDEeFIiJLlmOoPpQRSWw";
  Arguments arguments;
  std::size_t next = 0;
  for (; next < words.size(); ++next) {
    const std::string& word = words[next];
    if (word.starts_with("--")) continue;
    if (word.starts_with('-')) {
      const std::size_t valued = word.find_first_of(kTakeValues);
      if (word.find('n') < valued) arguments.input = false;
      if (valued == word.size() - 1) ++next;
    } else if (arguments.host.empty()) {
      arguments.host = word.substr(word.find('@') + 1);
    } else {
      break;
    }
  }
  if (next >= words.size()) {
    return fail(ErrorKind::invalid, "usage: inspan-rsh [ssh's options] ADDRESS|RANK COMMAND ...");
  }
  arguments.command = joined({words.begin() + next, words.end()}, " ");
  return arguments;
}

}  // namespace inspan::rsh
