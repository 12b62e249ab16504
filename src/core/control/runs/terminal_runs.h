// Runs whose command is on its submitter's terminal. The job only holds the grant, and the command is a session in it,
// so it is the submitter who learns how the command ended.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Gives a job's spec the program that its node starts in place of the command.
void hold_for_terminal(RunSpec& spec);

// Ends the run with its command's code. A run that something else is already ending keeps that cause.
void on_terminal_exit(State& state, RunId id, int exit_code, Time now);

// Gives an attempt that was killed because its command had ended that command's ending.
void take_terminal_exit(Run& run, const Attempt& attempt, Ending& ending);

}  // namespace inspan::control
