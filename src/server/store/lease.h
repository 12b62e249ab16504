// Leader election among the servers that share PostgreSQL. The leader holds a lease in the cluster's row, which is
// timed by the database's clock. A lock would not do, since a paused process keeps its locks.
//
// The lease only says when another server may try to take over. What keeps two leaders apart is the leader number,
// which is a fencing token that every write checks.
#pragma once

#include "server/store/cluster.h"

namespace inspan::store {

inline constexpr Duration kLeaderLeaseDuration = std::chrono::seconds(6);

// Takes the lease and returns the new leader number, or returns nothing while another server's lease runs. `holder`
// names only one process at a time, so a server that restarts need not wait for its own lease to expire.
Result<std::optional<std::int64_t>> acquire_lease(Database& db, const std::string& holder, const std::string& url);

// Extends the lease. Returns false once another server has taken it.
Result<bool> renew_lease(Database& db, std::int64_t leader, Duration length = kLeaderLeaseDuration);

Result<bool> is_leased(Database& db);

// Does as `lock_cluster` does, at the start of a standby's transaction. If the standby is paused in the middle of the
// transaction, the database ends it before the leader's wait for its locks times out.
Result<> lock_cluster_as_standby(Database& db);

}  // namespace inspan::store
