// Interactive runs, whose command is on its submitter's terminal. The job only holds the grant, and the command is a
// session in the job, so it is the submitter who learns how the command ended.
#pragma once

#include "core/control/state.h"

namespace inspan::control {

// Replaces the spec's command with a program that only sleeps, for the node to start.
void use_placeholder_command(RunSpec& spec);

// Ends the run with its command's exit code. A run that something else is already ending keeps that cause.
void on_terminal_exit(State& state, RunId id, int exit_code, Time now);

// Gives the command's exit status to an attempt that was killed because its command had ended.
void apply_terminal_exit(Run& run, const Attempt& attempt, ExitStatus& ending);

}  // namespace inspan::control
