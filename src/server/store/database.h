// One thread's connection to the store, whichever that is, with its failures as values.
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

// From a row's first three columns.
inline Result<AttemptKey> key_in(const Row& row) {
  return AttemptKey{row.number(0), static_cast<int>(row.number(1)), static_cast<int>(row.number(2))};
}

// Copies share the connection.
class Database {
 public:
  explicit Database(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  using Values = std::initializer_list<Value>;

  // `sql` must be a literal. Connection has the rules of these three.
  Result<> each(const char* sql, Values values, const Visit& visit) { return connection_->each(sql, values, visit); }
  Result<> run(const char* sql, Values values = {}) { return each(sql, values, nullptr); }
  Result<> transaction(const std::function<Result<>()>& work) { return connection_->transaction(work); }

  template <class Read, class T = typename std::invoke_result_t<Read, const Row&>::value_type>
  Result<std::vector<T>> all(const char* sql, Values values, Read read) {
    std::vector<T> items;
    INSPAN_CHECK(each(
        sql, values, [&](const Row& row) { return read(row).map([&](T item) { items.push_back(std::move(item)); }); }));
    return items;
  }

  // The first column of every row.
  Result<std::vector<std::int64_t>> numbers(const char* sql, Values values = {});
  Result<std::vector<std::string>> texts(const char* sql, Values values = {});

  // The first column of the first row, if there is one and it is not null.
  Result<std::optional<std::int64_t>> number(const char* sql, Values values = {});
  Result<std::optional<std::string>> text(const char* sql, Values values = {});

  Connection& connection() { return *connection_; }
  const std::string& name() const { return connection_->name(); }

 private:
  std::shared_ptr<Connection> connection_;
};

}  // namespace inspan::store
