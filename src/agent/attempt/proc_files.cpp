#include "agent/attempt/proc_files.h"

#include <algorithm>
#include <charconv>

#include "base/os/file.h"

namespace inspan::attempt {

std::string read_proc(pid_t pid, std::string_view file) {
  return os::read_file(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

std::uint64_t number_in(std::string_view text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, base);
  return number;
}

std::uint64_t field_of(std::string_view lines, std::string_view name, int base) {
  const std::size_t start = lines.find(fmt::format("\n{}:", name));
  return start == std::string_view::npos ? 0 : number_in(lines.substr(start + name.size() + 2), base);
}

// The second field is the name, which can hold any character, so counting starts after it.
std::uint64_t stat_field(std::string_view stat, int field) {
  std::size_t place = stat.rfind(')');
  for (int passed = 2; passed < field && place != std::string_view::npos; ++passed) place = stat.find(' ', place + 1);
  return place == std::string_view::npos ? 0 : number_in(stat.substr(place));
}

}  // namespace inspan::attempt
