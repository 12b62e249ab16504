// A pool of connections to PostgreSQL, for the stores of logs and files.
#pragma once

#include <mutex>
#include <vector>

#include "server/store/postgres/postgres.h"

namespace inspan::store {

// A connection pool that any thread may use. It opens a connection whenever none is idle, and has no limit.
class ConnectionPool {
 public:
  ConnectionPool(std::string url, std::optional<std::int64_t> leader) : url_(std::move(url)), leader_(leader) {}

  // Calls `work` with a connection that no other thread uses meanwhile.
  template <class Work>
  std::invoke_result_t<Work, Database&> with(Work work) {
    INSPAN_TRY(db, take());
    auto outcome = work(db);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(db));
    return outcome;
  }

  Result<> run(const char* sql, Database::Values values) {
    return with([&](Database& db) { return db.run(sql, values); });
  }
  Result<std::optional<std::int64_t>> number(const char* sql, Database::Values values) {
    return with([&](Database& db) { return db.number(sql, values); });
  }
  Result<std::vector<std::string>> texts(const char* sql, Database::Values values) {
    return with([&](Database& db) { return db.texts(sql, values); });
  }

 private:
  Result<Database> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return open_postgres(url_, OpenMode::write, leader_);
    Database db = std::move(idle_.back());
    idle_.pop_back();
    return db;
  }

  std::string url_;
  std::optional<std::int64_t> leader_;
  std::mutex mutex_;
  std::vector<Database> idle_;
};

}  // namespace inspan::store
