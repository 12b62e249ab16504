// Leadership among the servers that share PostgreSQL: a lease in the cluster's row, on the database's clock. A lock
// would not do, since a paused process keeps it.
//
// The lease only says when another server may try. What keeps two leaders apart is the number, which each write checks.
#pragma once

#include "server/store/cluster.h"

namespace inspan::store {

inline constexpr Duration kLease = std::chrono::seconds(6);

// Gives the new leader number, or nothing while another server's lease runs. `holder` names one process at a time, so a
// server that starts again need not wait for its own lease.
Result<std::optional<std::int64_t>> take_lease(Database& db, const std::string& holder, const std::string& url);

// Gives false once another server has taken it.
Result<bool> renew_lease(Database& db, std::int64_t leader, Duration length = kLease);

Result<bool> is_leased(Database& db);

// Begins a transaction of a server that does not lead. If that server is paused in the middle of it, the database ends
// it before the leader tires of waiting for its locks.
Result<> take_turn_as_standby(Database& db);

}  // namespace inspan::store
