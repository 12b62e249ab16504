// Starts other programs and waits for them.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/file.h"

namespace inspan::os {

struct SpawnOptions {
  std::vector<std::string> argv;  // The first element is looked up in PATH unless it has a slash.
  std::optional<std::map<std::string, std::string>> environment;  // If absent, the child inherits our environment.
  // These become the child's descriptors 0, 1, 2 and so on, and no other is left open. -1 stands for /dev/null.
  std::vector<int> descriptors{0, 1, 2};
  bool own_session = false;  // Calls setsid, so that the terminal's signals do not reach the child.
};

// Starts a program, with no signal blocked or ignored.
Result<pid_t> spawn(const SpawnOptions& request);

// Replaces this process with execv. Returns only if the program cannot be run.
Error replace_process(const std::vector<std::string>& argv);

// Returns a pidfd, which becomes readable when the process ends.
Result<Fd> watch_process(pid_t pid);

// Returns the exit code as a shell reports it: the process's own code, or 128+N for signal N. `wait_for` reaps a child
// and returns the same.
int exit_code_of(int wait_status);
int wait_for(pid_t child);

struct Pipe {
  Fd read;
  Fd write;
};
Result<Pipe> make_pipe();

// Returns an anonymous file in memory (a memfd). It can hand a child bytes that must not reach a disk or the process
// list.
Result<Fd> memory_file(std::string_view bytes);

// Returns a null-terminated array for the exec family. The pointers are valid as long as the strings are.
std::vector<char*> c_strings(const std::vector<std::string>& strings);
// Returns NAME=VALUE for each variable.
std::vector<std::string> environment_strings(const std::map<std::string, std::string>& variables);

}  // namespace inspan::os
