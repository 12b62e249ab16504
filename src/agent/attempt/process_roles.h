// Tells which of a job's processes do its work, and which only start, wrap or serve those. A signal that asks the job
// to save must reach the first kind, and spare the others for as long as they are needed.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/attempt/process_table.h"

namespace inspan::attempt {

enum class Role : std::uint8_t {
  program,   // Does the job's work: a rank, a holder of a GPU, or a topmost process that has no other role.
  shell,     // Runs a script, and would go on to its next command.
  launcher,  // Starts programs and acts on signals for them, as torchrun and `uv run` do.
  wrapper,   // Is no shell, but waits for a command like one, as a Python script in `subprocess.run` does.
  child,     // Was started by a program, for a purpose that is not known.
  helper,    // Is known to serve a program, as a data loader's worker or any child of a rank does.
  filter,    // Is a tool such as tee or grep that reads a program's output, and ends with that output.
  reader,    // Is any other process that reads a program's output.
  session,   // Is inspan's own helper for a session.
  ended,
};

// Returns the role of each process, in the table's order.
std::vector<Role> roles_of(const ProcessTable& table);

// Returns whether the process is the first of a rank, as opposed to one that has only inherited the rank's variables.
bool starts_rank(const ProcessTable& table, const Process& process);

// Returns whether the process's command is torchrun, whether or not it has any ranks at the moment.
bool is_torchrun(const Process& process);

// Returns whether a shell acts on the signal by itself, with a trap or by ending after its current command. A bash
// without a trap catches signals too, but goes on after SIGINT if its command has handled that.
bool shell_handles(const Process& shell, int signal);

// Returns the processes that get a `warning`: those with a handler for the signal, except the ones that have only
// inherited the handler or would pass the signal on.
std::vector<pid_t> warning_targets(const ProcessTable& table, int signal);

}  // namespace inspan::attempt
