// Reads a request's body as a submission, and checks it against what its user and project are allowed.
#pragma once

#include "server/auth/crypto.h"
#include "server/http/call.h"

namespace inspan::server {

// Fails if the spec needs a privilege or a host path that the project does not allow an ordinary user.
Result<> check_allowed(const RunSpec& spec, const Project& project);

// Parses and checks the submission, and seals its variables and other secrets. Its uploads are not checked here.
Result<Submission> read_submission(const Call& call, StoreReaders& store, const Sealer& sealer);

// Finds the runs that the spec names under `after`. They are looked up on a request thread, since there may be a
// thousand large ones, and the engine then only checks the status of each.
Result<std::vector<control::NamedDependency>> find_dependencies(const Call& call, StoreReaders& store,
                                                                const RunSpec& spec);

// Returns a function that says whether the jobs of two submissions would differ in their variables, their registry
// login, their folder or their files. With `restart`, it always says so.
control::InputsDiffer inputs_differ(const Sealer& sealer, bool restart);

// Parks the call until the local agent has connected, and returns whether it did so. A server that has only just
// started would otherwise refuse a run for having no nodes.
bool waits_for_local_node(Call& call);

// Charges the call for its memory. The request's text, its parsed form and the answer all grow with the submission.
void charge_memory(Call& call, const Submission& submission);

}  // namespace inspan::server
