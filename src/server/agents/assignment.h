// Builds assignments. An assignment is everything that a node is told about an attempt that it is to run.
#pragma once

#include <optional>

#include "config/cluster/server_settings.h"
#include "core/control/state.h"
#include "protocol/api/link.h"
#include "server/auth/crypto.h"
#include "server/engine/engine.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace inspan::server {

// What an assignment is made from, besides the engine's state.
struct AssignmentSources {
  Engine& engine;
  const store::Store& store;
  const config::ServerSettings& settings;
  const Sealer& sealer;
};

// Returns the image in which the run's jobs start, or nothing if they run on the host.
std::optional<std::string> image_for(const RunSpec& spec, const config::ServerSettings& settings);

// Decrypts the sealed part of a submission, and fills in the project's secrets.
Result<api::RunSecrets> unseal_private(const Sealer& sealer, store::Database& db, const Submission& submission);

// Substitutes the project's secrets, as they are now, into the templates. A missing secret fails as `invalid`.
Result<api::RunSecrets> with_secrets(const Sealer& sealer, store::Database& db, const std::string& project,
                                     api::RunSecrets secret);

// Builds the attempt's assignment, or returns nothing if the attempt has been given up since it was ordered. A problem
// with the run itself goes into the assignment's `refusal`. This fails only while the store is out of reach.
Result<std::optional<api::Assignment>> assignment_of(const AssignmentSources& sources, store::Database& db,
                                                     const control::State& state, const AttemptKey& key);

}  // namespace inspan::server
