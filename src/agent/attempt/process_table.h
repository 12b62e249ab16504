// Reads from /proc what is needed to tell a job's processes apart: which is the program, and which only serve it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace inspan::attempt {

// The numbers that a launcher such as torchrun or mpirun has given a process, through its environment.
struct RankId {
  int local = 0;
  std::optional<int> global;

  friend bool operator==(const RankId&, const RankId&) = default;
};

// One process at one moment. What the caller may not read keeps its default.
struct Process {
  pid_t pid = 0;
  pid_t parent = 0;
  std::uint64_t started = 0;  // In clock ticks since boot. With `pid`, this identifies the process.
  std::string name;
  std::vector<std::string> argv;
  char state = 'S';                // The main thread's state, by the letters of proc(5).
  std::string wait_channel;        // The kernel function in which the main thread sleeps, if any.
  std::optional<int> wait_status;  // Set once the process has ended, until its parent reaps it.
  bool is_fork = false;            // The process has not executed a program since it was forked.
  bool has_terminal = false;
  std::uint64_t blocked = 0;  // These three are sets of signals, with signal N in bit N-1.
  std::uint64_t ignored = 0;
  std::uint64_t caught = 0;
  std::optional<RankId> rank;
  std::optional<int> max_restarts;  // How often torchrun restarts this rank.

  // The remaining fields are read only with `Detail::open_files`.
  std::string input_pipe;                 // The pipe that is the standard input, if it is one.
  std::vector<std::string> output_pipes;  // The same for the standard output and error.
  bool holds_gpu = false;
  std::optional<std::string> script;  // The text that a bash runs.

  // Returns the last component of argv[0].
  std::string_view program() const;
  bool blocks(int signal) const { return (blocked >> (signal - 1) & 1) != 0; }
  bool ignores(int signal) const { return (ignored >> (signal - 1) & 1) != 0; }
  bool catches(int signal) const { return (caught >> (signal - 1) & 1) != 0; }
};

// A job's processes, each after its parent.
using ProcessTable = std::vector<Process>;

enum class Detail : std::uint8_t { basic, open_files };

// Reads those of the processes that still exist.
ProcessTable read_processes(const std::vector<pid_t>& pids, Detail detail);

// Returns the process with this id, or null.
const Process* find_process(const ProcessTable& table, pid_t pid);

// Returns a variable of the environment with which the process started.
std::optional<std::string> variable_of(pid_t pid, std::string_view name);

// Returns the number of a signal such as "TERM", or 0 if there is no such signal.
int signal_named(std::string_view name);

// Returns the number of the signal that stops a job with this `stop_signal`.
int stop_signal_number(const std::optional<std::string>& name);

}  // namespace inspan::attempt
