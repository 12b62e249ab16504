// Sends a task's files and repos to the server.
#pragma once

#include <cstdint>
#include <vector>

#include "client/client.h"
#include "core/model/run.h"

namespace inspan::client {

// Whether `files` leaves out what a .gitignore lists, as dstack does.
enum class Gitignored : std::uint8_t { sent, left_out };

// Uploads the task's files and repos, and sends only the chunks that the server lacks. Fails as `invalid` if a path
// does not exist.
Result<std::vector<Upload>> upload(Client& client, const RunSpec& spec, Gitignored gitignored);

// Fails unless all the local paths in `files` and `repos` exist.
Result<> check_sources(const RunSpec& spec);

}  // namespace inspan::client
