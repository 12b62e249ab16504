#include "server/store/lease.h"

#include "server/store/postgres/postgres.h"

#define NOW "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"

namespace inspan::store {
namespace {

// Terminates a former leader's database sessions. A paused leader may be in the middle of a transaction, whose locks
// would block the next leader.
Result<> end_sessions_of(Database& db, std::int64_t leader) {
  return db.run(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
      " WHERE datname = current_database() AND usename = current_user AND application_name = ?",
      {application_name_of(leader)});
}

bool has_row(const std::optional<std::int64_t>& row) {
  return row.has_value();
}

}  // namespace

Result<std::optional<std::int64_t>> acquire_lease(Database& db, const std::string& holder, const std::string& url) {
  INSPAN_TRY(last, db.number("SELECT leader FROM cluster WHERE holder = ? OR expires_at < " NOW, {holder}));
  if (!last) return last;
  INSPAN_CHECK(end_sessions_of(db, *last));
  return db.number("UPDATE cluster SET leader = leader + 1, holder = ?1, url = ?2, expires_at = " NOW
                   " + ?3"
                   " WHERE leader = ?4 AND (holder = ?1 OR expires_at < " NOW ") RETURNING leader",
                   {holder, url, kLeaderLeaseDuration.count(), *last});
}

Result<bool> renew_lease(Database& db, std::int64_t leader, Duration length) {
  return db
      .number("UPDATE cluster SET expires_at = " NOW " + ? WHERE leader = ? RETURNING leader", {length.count(), leader})
      .map(has_row);
}

Result<bool> is_leased(Database& db) {
  return db.number("SELECT leader FROM cluster WHERE expires_at >= " NOW).map(has_row);
}

Result<> lock_cluster_as_standby(Database& db) {
  INSPAN_CHECK(db.run("SELECT set_config('idle_in_transaction_session_timeout', '3s', true)"));
  return lock_cluster(db);
}

}  // namespace inspan::store
