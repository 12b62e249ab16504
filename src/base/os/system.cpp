#include "base/os/system.h"

#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <iterator>

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/case_conv.hpp>

#include "base/os/file.h"

namespace inspan::os {

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  invariant(TEMP_FAILURE_RETRY(::getrandom(bytes.data(), count, 0)) == std::ssize(bytes),
            "the kernel gives randomness");
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  std::string text;
  boost::algorithm::hex_lower(bytes.begin(), bytes.end(), std::back_inserter(text));
  return text;
}

std::string random_hex(std::size_t bytes) {
  return to_hex(random_bytes(bytes));
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> buffer{};
  ::gethostname(buffer.data(), buffer.size() - 1);
  const std::string name = buffer.data();
  return boost::to_lower_copy(name.substr(0, name.find('.')));
}

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::map<std::string, std::string> environment() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const std::size_t equals = text.find('='); equals != std::string_view::npos && equals > 0) {
      variables.emplace(text.substr(0, equals), text.substr(equals + 1));
    }
  }
  return variables;
}

std::string sibling_program(std::string_view name) {
  // The link /proc/self/exe follows a folder that is moved or deleted. It is read only once, so that a daemon later
  // finds the new programs that were installed at the original path.
  static const std::string folder = [] {
    std::array<char, PATH_MAX> path{};
    invariant(::readlink("/proc/self/exe", path.data(), path.size() - 1) > 0, "/proc is mounted");
    return parent_of(path.data());
  }();
  return fmt::format("{}/{}", folder, name);
}

void raise_open_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace inspan::os
