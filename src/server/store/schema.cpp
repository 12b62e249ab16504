// Times are Unix milliseconds. A `record`, `spec`, `origin` or `state` column is the JSON of a type in core/model, so
// those types' field names and defaults are part of the format. A field may be added, and any other change needs a
// migration.
//
// The scripts are in SQLite's dialect, and postgres.cpp translates the names of their column types.
#include "server/store/schema.h"

#include <array>

namespace inspan::store {
namespace {

constexpr auto kState = std::to_array<std::string_view>({R"(
CREATE TABLE cluster (
  leader INTEGER PRIMARY KEY, -- rises each time that a server takes the lead
  id TEXT NOT NULL,
  holder TEXT NOT NULL, -- that server
  url TEXT NOT NULL,
  expires_at INTEGER NOT NULL, -- of its lease, by the database's clock
  restored_from INTEGER -- the time of a backup, until an administrator resumes
) STRICT;

-- Ids up to these are never given again.
CREATE TABLE used_ids (
  run INTEGER NOT NULL,
  token INTEGER NOT NULL
) STRICT;
INSERT INTO used_ids VALUES (0, 0);

CREATE TABLE users (
  name TEXT PRIMARY KEY,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE projects (
  name TEXT PRIMARY KEY,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE terms (
  project TEXT PRIMARY KEY,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE recent_use (
  project TEXT NOT NULL,
  user_name TEXT NOT NULL,
  guaranteed INTEGER NOT NULL,
  record TEXT NOT NULL,
  PRIMARY KEY (project, user_name, guaranteed)
) STRICT, WITHOUT ROWID;

CREATE TABLE members (
  user_name TEXT NOT NULL,
  project TEXT NOT NULL,
  record TEXT NOT NULL,
  place INTEGER NOT NULL, -- in the order of joining
  PRIMARY KEY (user_name, project)
) STRICT;
CREATE INDEX members_by_project ON members (project);

CREATE TABLE secrets (
  project TEXT NOT NULL,
  name TEXT NOT NULL,
  sealed BLOB NOT NULL,
  updated_at INTEGER NOT NULL,
  PRIMARY KEY (project, name)
) STRICT;

CREATE TABLE tokens (
  id INTEGER PRIMARY KEY,
  hash TEXT NOT NULL UNIQUE,
  of_node INTEGER NOT NULL,
  subject TEXT NOT NULL,
  record TEXT NOT NULL
) STRICT;
CREATE INDEX tokens_by_subject ON tokens (of_node, subject);

CREATE TABLE fleets (
  name TEXT PRIMARY KEY,
  hosts TEXT NOT NULL
) STRICT;

CREATE TABLE cloud_fleets (
  name TEXT PRIMARY KEY,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE rentals (
  id TEXT PRIMARY KEY,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE volumes (
  key TEXT PRIMARY KEY,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE nodes (
  name TEXT PRIMARY KEY,
  record TEXT NOT NULL
) STRICT;

CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  project TEXT NOT NULL,
  name TEXT NOT NULL,
  user_name TEXT NOT NULL,
  idempotency_key TEXT,
  submitted_at INTEGER NOT NULL,
  spec TEXT NOT NULL,
  origin TEXT NOT NULL,
  parent INTEGER NOT NULL, -- 0 for a run that is no element
  is_dev INTEGER NOT NULL,
  words TEXT NOT NULL -- that a search looks in, in lower case
) STRICT;
CREATE INDEX runs_by_project ON runs (project, parent, id);
CREATE INDEX runs_by_name ON runs (project, name, id);
CREATE UNIQUE INDEX runs_by_key ON runs (project, user_name, idempotency_key) WHERE idempotency_key IS NOT NULL;

CREATE TABLE run_states (
  run INTEGER PRIMARY KEY,
  state TEXT NOT NULL,
  status TEXT NOT NULL
) STRICT;

-- A row for each unfinished run, with what is kept secret until it ends.
CREATE TABLE live_runs (
  run INTEGER PRIMARY KEY,
  project TEXT NOT NULL,
  parent INTEGER NOT NULL,
  sealed BLOB
) STRICT;
CREATE INDEX live_runs_by_project ON live_runs (project, parent, run);

CREATE TABLE attempts (
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  record TEXT NOT NULL,
  ending INTEGER, -- counts the attempts that have ended, so that the ledger can take them in turn
  ended_at INTEGER, -- by the server's clock
  PRIMARY KEY (run, job, number)
) STRICT;
CREATE INDEX attempts_by_ending ON attempts (ending) WHERE ending IS NOT NULL;

-- A time for which a node had one size and price, or for which a machine was rented.
CREATE TABLE spells (
  id INTEGER PRIMARY KEY,
  subject TEXT NOT NULL,
  record TEXT NOT NULL,
  began INTEGER NOT NULL,
  ended INTEGER NOT NULL -- the largest integer until it has
) STRICT;
CREATE INDEX spells_by_end ON spells (ended, subject);

-- The last event that each has been told of, by the hash of its address.
CREATE TABLE webhooks (
  hash TEXT PRIMARY KEY,
  event INTEGER NOT NULL
) STRICT;

CREATE TABLE events (
  id INTEGER PRIMARY KEY,
  time INTEGER NOT NULL,
  kind TEXT NOT NULL,
  actor TEXT,
  project TEXT,
  run INTEGER,
  run_name TEXT,
  node TEXT,
  message TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run, id) WHERE run IS NOT NULL;
)",
                                                         R"(
CREATE INDEX events_by_project ON events (project, id) WHERE project IS NOT NULL;
CREATE INDEX events_of_cluster ON events (id) WHERE project IS NULL;
CREATE INDEX runs_by_user_and_name ON runs (project, user_name, name, id);

-- The users of whom a run has been pruned.
CREATE TABLE past_users (
  name TEXT PRIMARY KEY
) STRICT;
)",
                                                         R"(
-- The idempotency keys of the requests that updated a run. The key of the request that made it is in `runs`.
CREATE TABLE update_keys (
  project TEXT NOT NULL,
  user_name TEXT NOT NULL,
  idempotency_key TEXT NOT NULL,
  run INTEGER NOT NULL,
  used_at INTEGER NOT NULL,
  PRIMARY KEY (project, user_name, idempotency_key)
) STRICT;
CREATE INDEX update_keys_by_run ON update_keys (run, used_at);
)",
                                                         R"(
CREATE INDEX runs_by_time ON runs (submitted_at, id);

-- The index for lists of finished runs. Each run has a row with its user, and a row whose user is empty, for the lists
-- of everyone's runs. The table has no other index, so no query planner can choose a plan that scans the history.
CREATE TABLE finished_runs (
  project TEXT NOT NULL,
  parent INTEGER NOT NULL,
  user_name TEXT NOT NULL,
  status TEXT NOT NULL,
  run INTEGER NOT NULL,
  submitted_at INTEGER NOT NULL,
  PRIMARY KEY (project, parent, user_name, status, run)
) STRICT, WITHOUT ROWID;
INSERT INTO finished_runs SELECT project, parent, '', status, id, submitted_at
  FROM runs JOIN run_states ON run = id WHERE status IN ('done', 'failed', 'terminated');
INSERT INTO finished_runs SELECT project, parent, user_name, status, id, submitted_at
  FROM runs JOIN run_states ON run = id WHERE status IN ('done', 'failed', 'terminated') AND user_name <> '';
)"});

constexpr auto kSamples = std::to_array<std::string_view>({R"(
-- Consecutive samples of one attempt; server/store/chunk.h has the format of `samples`.
CREATE TABLE chunks (
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  last_time INTEGER NOT NULL,
  tier INTEGER NOT NULL,
  samples TEXT NOT NULL,
  PRIMARY KEY (run, job, number, last_time)
) STRICT;
CREATE INDEX chunks_by_age ON chunks (tier, last_time);
)"});

constexpr auto kShared = std::to_array<std::string_view>({R"(
-- The cluster's key files, encrypted with the one that each server has of its own.
CREATE TABLE keys (
  name TEXT PRIMARY KEY,
  sealed BLOB NOT NULL
) STRICT;

CREATE TABLE log_segments (
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  segment INTEGER NOT NULL,
  begun_at INTEGER NOT NULL,
  PRIMARY KEY (run, job, number, segment)
) STRICT;

CREATE TABLE log_pieces (
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  segment INTEGER NOT NULL,
  until INTEGER NOT NULL, -- the position after its last byte
  bytes BLOB NOT NULL,
  PRIMARY KEY (run, job, number, segment, until)
) STRICT;
ALTER TABLE log_pieces ALTER bytes SET STORAGE EXTERNAL;

CREATE TABLE file_chunks (
  shelf TEXT NOT NULL, -- uploads/PROJECT or outputs/PROJECT
  hash TEXT NOT NULL,
  used_at INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (shelf, hash)
) STRICT;
ALTER TABLE file_chunks ALTER bytes SET STORAGE EXTERNAL;

CREATE TABLE bundles (
  shelf TEXT NOT NULL,
  hash TEXT NOT NULL,
  used_at INTEGER NOT NULL,
  PRIMARY KEY (shelf, hash)
) STRICT;
)"});

constexpr auto kInventory = std::to_array<std::string_view>({R"(
-- How far the inventory has taken in the state database.
CREATE TABLE inventory_progress (
  run INTEGER NOT NULL,
  ending INTEGER NOT NULL,
  event INTEGER NOT NULL
) STRICT;
INSERT INTO inventory_progress VALUES (0, 0, 0);

-- server/store/inventory.h describes these.
CREATE TABLE inventory_items (
  kind INTEGER NOT NULL,
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL,
  user_name TEXT NOT NULL,
  since INTEGER NOT NULL,
  size INTEGER NOT NULL,
  area INTEGER NOT NULL,
  PRIMARY KEY (kind, run, job, number, user_name)
) STRICT, WITHOUT ROWID;
CREATE INDEX inventory_by_age ON inventory_items (area, since, run);
CREATE INDEX inventory_by_user ON inventory_items (area, user_name, since, run);

CREATE TABLE inventory_bundles (
  run INTEGER NOT NULL,
  job INTEGER NOT NULL,
  number INTEGER NOT NULL, -- 0 for a run's upload
  shelf TEXT NOT NULL,
  hash TEXT NOT NULL,
  user_name TEXT NOT NULL,
  PRIMARY KEY (shelf, hash, run, job, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX inventory_bundles_by_run ON inventory_bundles (run);
)"});

}  // namespace

Format state_format() {
  return {"state", 0x696e7331, kState};
}

Format samples_format() {
  return {"samples", 0x696e7332, kSamples};
}

Format inventory_format() {
  return {"inventory", 0x696e7335, kInventory};
}

Format shared_format() {
  return {"shared", 0x696e7334, kShared};
}

}  // namespace inspan::store
