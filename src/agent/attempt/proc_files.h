// Reads and parses the files under /proc/PID.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace inspan::attempt {

// Returns an empty string if the file cannot be read, since a process can end at any moment.
std::string read_proc(pid_t pid, std::string_view file);

// Returns the number at the start of the text, or 0.
std::uint64_t number_in(std::string_view text, int base = 10);

// Returns the number in the line "NAME: NUMBER", which must not be the first line.
std::uint64_t field_of(std::string_view lines, std::string_view name, int base = 10);

// These are fields of /proc/PID/stat, numbered as in proc(5).
inline constexpr int kParentField = 4;
inline constexpr int kTerminalField = 7;
inline constexpr int kFlagsField = 9;
inline constexpr int kThreadsField = 20;
inline constexpr int kStartField = 22;
inline constexpr int kExitCodeField = 52;

// Returns a numeric field of /proc/PID/stat.
std::uint64_t stat_field(std::string_view stat, int field);

}  // namespace inspan::attempt
