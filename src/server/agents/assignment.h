// What a node is told about an attempt that it is to run.
#pragma once

#include <optional>

#include "config/cluster/server_settings.h"
#include "core/control/state.h"
#include "protocol/api/link.h"
#include "server/store/database.h"

namespace inspan::server {

struct Server;

// Absent for a host job.
std::optional<std::string> image_for(const RunSpec& spec, const config::ServerSettings& settings);

// What it has sealed, with the project's secrets filled in.
Result<api::Private> private_of(const Server& server, store::Database& db, const Submission& submission);

// Puts the project's secrets, as they are now, into the templates. One that is missing is `invalid`.
Result<api::Private> with_secrets(const Server& server, store::Database& db, const std::string& project,
                                  api::Private secret);

// Absent if the attempt has been given up since it was ordered. What goes wrong with one run is its `refusal`.
// It fails only while the store is out of reach.
Result<std::optional<api::Assignment>> assignment_of(const Server& server, store::Database& db,
                                                     const control::State& state, const AttemptKey& key);

}  // namespace inspan::server
