// Reads a request's body as a submission, and holds it to what its user and project are allowed.
#pragma once

#include "server/http/call.h"

namespace inspan::server {

// Fails if it needs a privilege or a host path that the project does not allow an ordinary user.
Result<> check_allowed(const RunSpec& spec, const Project& project);

// With its secrets sealed. Its uploads are not looked at.
Result<Submission> read_submission(const Call& call, Readers& store);

// Takes its submitter's word for how the command of a run on a terminal has ended, and answers with the run.
Result<> end_terminal_run(Call& call, const Run& run, int exit_code);

// Whether their jobs would differ in their variables, their folder or their files.
bool renews(const Server& server, const Submission& live, const Submission& wanted);

}  // namespace inspan::server
