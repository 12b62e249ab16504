// Runs a command in a job, connected to this program's standard streams.
#pragma once

#include "client/client.h"
#include "protocol/session/caller.h"

namespace inspan::client {

struct SessionEnd {
  int code = 0;
  bool hung_up = false;  // This program was interrupted, so the code is not the command's.
};

// Waits for the job to start, runs the command, and returns its exit code. With no arguments, the command is the shell.
// Signal N hangs up on the command, and makes the code 128+N. Once the command has started, the client catches SIGINT,
// SIGTERM, SIGHUP and SIGQUIT.
Result<SessionEnd> exec_in(Client& client, api::RunView run, int job, const session::CallOptions& calling);

Result<api::RunView> wait_until_started(Client& client, api::RunView run, int job);

// Fails unless the run has such a job and is not over.
Result<> require_live_job(const api::RunView& run, int job);

}  // namespace inspan::client
