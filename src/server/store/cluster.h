// The cluster's own record: its id, and which server leads it.
#pragma once

#include <cstdint>
#include <string>

#include "server/store/store.h"

namespace inspan::store {

struct Cluster {
  std::int64_t leader = 0;
  std::string id;
  std::string holder;  // which server leads, or last did
  std::string url;
  std::optional<Time> restored_from;  // the time of the backup, until an administrator resumes
};

Result<std::optional<Cluster>> find_cluster(Database& db);
Result<Cluster> read_cluster(Database& db);

// Opens the state for writing. It makes a new cluster only for a server that never had one: a database that is missing,
// emptied or older than what the server last saw is refused.
Result<Database> open_state(const Store& store);

// Servers that start together wait here for the end of each other's transaction.
Result<> take_turn(Database& db);

// Keeps the leader number outside the database too, for the check above.
Result<> witness(const Store& store, std::int64_t leader);

// For a store that is not shared. Gives the new leader number.
Result<std::int64_t> take_charge(Database& db);

// For a state that has been put back to an earlier time. It pauses the cluster, and moves the leader number and ids
// past any that can have been used since.
Result<> mark_restored(Database& db, Time now);
Result<> clear_restored(Database& db);

}  // namespace inspan::store
