// A thin query interface over a Connection, which is the same for SQLite and PostgreSQL. Failures are return values.
#pragma once

#include <memory>
#include <vector>

#include "core/model/attempt.h"
#include "server/store/connection.h"

namespace inspan::store {

template <class T>
std::optional<T> first_of(std::vector<T> rows) {
  return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

// Reads an attempt's key from a row's first three columns.
inline Result<AttemptKey> key_in(const Row& row) {
  return AttemptKey{row.run(0), static_cast<int>(row.number(1)), static_cast<int>(row.number(2))};
}

// A handle to a connection, for one thread at a time. Copies share the connection.
class Database {
 public:
  explicit Database(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  using Values = std::initializer_list<Value>;

  // `sql` must be a string literal, here and below. Connection describes the rules of the next three functions.
  Result<> each(const char* sql, Values values, const RowVisitor& visit) {
    return connection_->each(sql, values, visit);
  }
  Result<> run(const char* sql, Values values = {}) { return each(sql, values, nullptr); }
  Result<> transaction(const std::function<Result<>()>& work) { return connection_->transaction(work); }

  // Returns the result of `read` for each row.
  template <class Read, class T = typename std::invoke_result_t<Read, const Row&>::value_type>
  Result<std::vector<T>> all(const char* sql, Values values, Read read) {
    std::vector<T> items;
    INSPAN_CHECK(each(
        sql, values, [&](const Row& row) { return read(row).map([&](T item) { items.push_back(std::move(item)); }); }));
    return items;
  }

  // These three functions return the first column of every row.
  Result<std::vector<RunId>> run_ids(const char* sql, Values values = {});
  Result<std::vector<std::int64_t>> numbers(const char* sql, Values values = {});
  Result<std::vector<std::string>> texts(const char* sql, Values values = {});

  // These three return the first column of the first row, if there is a row and the value is not null.
  Result<std::optional<RunId>> run_id(const char* sql, Values values = {});
  Result<std::optional<std::int64_t>> number(const char* sql, Values values = {});
  Result<std::optional<std::string>> text(const char* sql, Values values = {});

  Connection& connection() { return *connection_; }
  const std::string& name() const { return connection_->name(); }

 private:
  std::shared_ptr<Connection> connection_;
};

}  // namespace inspan::store
