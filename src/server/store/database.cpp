#include "server/store/database.h"

namespace inspan::store {

Result<std::vector<RunId>> Database::run_ids(const char* sql, Values values) {
  return all(sql, values, [](const Row& row) { return Result<RunId>(row.run(0)); });
}

Result<std::vector<std::int64_t>> Database::numbers(const char* sql, Values values) {
  return all(sql, values, [](const Row& row) { return Result<std::int64_t>(row.number(0)); });
}

Result<std::vector<std::string>> Database::texts(const char* sql, Values values) {
  return all(sql, values, [](const Row& row) { return Result<std::string>(row.text(0)); });
}

Result<std::optional<std::string>> Database::text(const char* sql, Values values) {
  INSPAN_TRY(rows,
             all(sql, values, [](const Row& row) { return Result<std::optional<std::string>>(row.maybe_text(0)); }));
  return rows.empty() ? std::nullopt : rows.front();
}

Result<std::optional<RunId>> Database::run_id(const char* sql, Values values) {
  INSPAN_TRY(first, number(sql, values));
  return first ? std::optional(RunId(*first)) : std::nullopt;
}

Result<std::optional<std::int64_t>> Database::number(const char* sql, Values values) {
  std::optional<std::int64_t> first;
  INSPAN_CHECK(each(sql, values, [&](const Row& row) {
    if (!first && !row.is_null(0)) first = row.number(0);
    return Result<>();
  }));
  return first;
}

}  // namespace inspan::store
