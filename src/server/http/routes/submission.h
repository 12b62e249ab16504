// Reads a request's body as a submission, and checks it against what its user and project are allowed.
#pragma once

#include "server/http/call.h"

namespace inspan::server {

// Fails if the spec needs a privilege or a host path that the project does not allow an ordinary user.
Result<> check_allowed(const RunSpec& spec, const Project& project);

// Parses and checks the submission, and seals its variables and other secrets. Its uploads are not checked here.
Result<Submission> read_submission(const Call& call, StoreReaders& store);

// Ends a run on a terminal with the exit code that its submitter reports, and answers with the run.
Result<> end_terminal_run(Call& call, const Run& run, int exit_code);

// Returns whether the jobs of the two submissions would differ in their variables, their registry login, their folder
// or their files.
bool has_other_inputs(const Server& server, const Submission& live, const Submission& wanted);

}  // namespace inspan::server
