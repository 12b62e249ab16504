// Readers for the kernel's small text files in /proc and /sys.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <sstream>
#include <string>

#include "base/os/file.h"

namespace inspan::gpus {

// Returns the number that a file begins with, or nothing if there is no such file or number.
template <class T>
std::optional<T> number_in(const std::string& path) {
  T number{};
  return std::istringstream(os::read_file(path).value_or("")) >> number ? std::optional(number) : std::nullopt;
}

// Parses a file whose lines each have a name and a number. Indexing the result with a missing name gives 0.
inline std::map<std::string, std::uint64_t> numbers_in(const std::string& path) {
  std::map<std::string, std::uint64_t> numbers;
  std::istringstream lines(os::read_file(path).value_or(""));
  std::uint64_t number = 0;
  for (std::string name; lines >> name >> number;) numbers[name] = number;
  return numbers;
}

// Returns the major number of the character devices that have this driver's name in /proc/devices.
inline std::optional<int> major_number(const std::string& root, const std::string& driver) {
  std::istringstream lines(os::read_file(root + "/proc/devices").value_or(""));
  for (std::string line; std::getline(lines, line);) {
    int major = 0;
    if (line.ends_with(" " + driver) && std::istringstream(line) >> major) return major;
  }
  return std::nullopt;
}

}  // namespace inspan::gpus
