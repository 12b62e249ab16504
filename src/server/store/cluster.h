// The cluster's own row in the state database: its id, and which server leads it.
#pragma once

#include <cstdint>
#include <string>

#include "server/store/store.h"

namespace inspan::store {

struct ClusterRecord {
  // The leader number, which rises each time that a server takes the lead. It serves as a fencing token.
  std::int64_t leader = 0;
  std::string id;
  std::string holder;  // The server that leads, or that led last.
  std::string url;
  std::optional<Time> restored_from;  // The time of the restored backup, until an administrator resumes.
};

Result<std::optional<ClusterRecord>> find_cluster(Database& db);
Result<ClusterRecord> read_cluster(Database& db);

// Opens the state database for writing. A new cluster is made only for a server that never had one. A database that is
// missing, emptied or older than the leader file says is refused.
Result<Database> open_state(const Store& store);

// Takes a lock until the end of the transaction, so that the transactions of servers that start together run one after
// another.
Result<> lock_cluster(Database& db);

// Records the leader number in a file outside the database, by which `open_state` detects a lost or outdated database.
Result<> write_leader_file(const Store& store, std::int64_t leader);

// Takes the lead of a store that is not shared, and returns the new leader number.
Result<std::int64_t> increment_leader_number(Database& db);

// Marks a state database that has been put back to an earlier time. This pauses the cluster, and moves the leader
// number and the ids past any that can have been used since.
Result<> mark_restored(Database& db, Time now);
Result<> clear_restored(Database& db);

}  // namespace inspan::store
