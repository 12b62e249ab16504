// The kernel's small text files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <sstream>
#include <string>

#include "base/os/file.h"

namespace inspan::gpus {

template <class T>
std::optional<T> number_in(const std::string& path) {
  T number{};
  return std::istringstream(os::read_file(path).value_or("")) >> number ? std::optional(number) : std::nullopt;
}

// From lines of a name and a number. One that is missing reads as 0.
inline std::map<std::string, std::uint64_t> numbers_in(const std::string& path) {
  std::map<std::string, std::uint64_t> numbers;
  std::istringstream lines(os::read_file(path).value_or(""));
  std::uint64_t number = 0;
  for (std::string name; lines >> name >> number;) numbers[name] = number;
  return numbers;
}

// Of the character devices that have this name in /proc/devices.
inline std::optional<int> major_number(const std::string& root, const std::string& driver) {
  std::istringstream lines(os::read_file(root + "/proc/devices").value_or(""));
  for (std::string line; std::getline(lines, line);) {
    int major = 0;
    if (line.ends_with(" " + driver) && std::istringstream(line) >> major) return major;
  }
  return std::nullopt;
}

}  // namespace inspan::gpus
