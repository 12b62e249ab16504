// Starting other programs.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::os {

struct Spawn {
  std::vector<std::string> argv;  // the first is looked up in PATH unless it has a slash
  std::optional<std::map<std::string, std::string>> environment;  // absent passes ours on
  std::vector<int> descriptors{0, 1, 2};                          // its 0, 1, 2, ...; -1 is /dev/null; no other is open
  bool own_session = false;                                       // out of reach of the terminal's signals
};

// It starts with no signal blocked or ignored.
Result<pid_t> spawn(const Spawn& request);

// Returns only if the program cannot be run.
Error replace_process(const std::vector<std::string>& argv);

// Becomes readable when the process ends.
Result<Fd> watch_process(pid_t pid);

// As a shell reports it: the code, or 128+N for signal N.
int exit_code_of(int wait_status);
int wait_for(pid_t child);

struct Pipe {
  Fd read;
  Fd write;
};
Result<Pipe> make_pipe();

// A file that is in no folder, to hand a child bytes that must not reach a disk or the process list.
Result<Fd> memory_file(std::string_view bytes);

// For the exec family. The pointers live as long as the strings.
std::vector<char*> c_strings(const std::vector<std::string>& strings);
std::vector<std::string> assignments(const std::map<std::string, std::string>& variables);

}  // namespace inspan::os
