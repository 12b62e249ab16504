// Sends a task's files and repos to the server.
#pragma once

#include <cstdint>
#include <vector>

#include "client/client.h"
#include "core/model/run.h"

namespace inspan::cli {

// Whether `files` leaves out what a .gitignore lists, as dstack does.
enum class Gitignored : std::uint8_t { sent, left_out };

// Sends only content that the server lacks. A path that does not exist is `invalid`.
Result<std::vector<Upload>> upload(Client& client, const RunSpec& spec, Gitignored gitignored);

// Whether what `files` and `repos` name is there.
Result<> check_sources(const RunSpec& spec);

}  // namespace inspan::cli
