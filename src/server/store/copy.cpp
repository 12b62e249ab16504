#include "server/store/copy.h"

#include <set>

#include "base/text/text.h"
#include "server/store/cluster.h"
#include "server/store/schema.h"
#include "server/store/sqlite.h"

namespace inspan::store {
namespace {

// Returns a copy of the statement that is never freed. Connections cache statements by address, so an address must not
// be reused.
const char* intern_sql(std::string sql) {
  static std::set<std::string> all;
  return all.insert(std::move(sql)).first->c_str();
}

Result<> copy_table(Database& from, Database& to, const std::string& table, const std::vector<std::string>& types) {
  INSPAN_CHECK(to.run(intern_sql("DELETE FROM " + table)));
  const char* insert = intern_sql(
      fmt::format("INSERT INTO {} VALUES ({})", table, joined(std::vector<std::string>(types.size(), "?"), ", ")));
  return from.connection().scan(table, [&](const Row& row) {
    std::vector<Value> values;
    for (int column = 0; column < std::ssize(types); ++column) {
      const std::string& type = types[column];
      Value& value = values.emplace_back(type == "INTEGER" ? Value(row.number(column)) : Blob{row.bytes(column)});
      if (type == "TEXT") value.type = Value::Type::text;
      value.is_null = row.is_null(column);
    }
    return to.connection().each(insert, values, nullptr);
  });
}

// Copies all tables of the format. The caller has a transaction open on each side.
Result<> copy_tables(Database& from, Database& to, const Format& format) {
  INSPAN_TRY(model, open_sqlite(":memory:", OpenMode::write_unflushed, format));
  INSPAN_TRY(tables, model.texts("SELECT name FROM sqlite_schema WHERE type = 'table'"));
  for (const std::string& table : tables) {
    INSPAN_TRY(types, model.texts("SELECT type FROM pragma_table_info(?) ORDER BY cid", {table}));
    INSPAN_CHECK(copy_table(from, to, table, types));
  }
  return {};
}

Result<> copy_database(const Store& from, const Store& to, const Format& format) {
  // Opening for writing migrates the source, so that both sides have this program's version of the format.
  INSPAN_CHECK(from.open(format, OpenMode::write));
  INSPAN_TRY(source, from.open(format, OpenMode::read));
  INSPAN_TRY(target, to.open(format, OpenMode::write));
  return source.transaction([&] { return target.transaction([&] { return copy_tables(source, target, format); }); });
}

Result<> copy_log(const logs::ReadableLog& from, LogStore& to, const AttemptKey& key) {
  constexpr std::size_t kLogBytesPerRead = 16 << 20;
  INSPAN_TRY(starts, from.segment_starts());
  INSPAN_CHECK(to.remove(key));
  for (const std::int64_t start : starts) {
    for (std::int64_t position = start;;) {
      INSPAN_TRY(bytes, from.read(start, position, kLogBytesPerRead));
      if (bytes.empty()) break;
      INSPAN_CHECK(to.append(std::array{LogPiece{key, start, position, bytes, position}}, {INT64_MAX}, [] {}));
      position += std::ssize(bytes);
    }
  }
  return {};
}

// Deletes what a failed copy has put into PostgreSQL. TRUNCATE frees the space at once.
Result<> clear_shared(const Store& store, const Format& derived) {
  INSPAN_TRY(db, store.open(state_format(), OpenMode::write));
  INSPAN_TRY(cluster, find_cluster(db));
  // The last commit may have landed though its answer was lost.
  if (cluster) return {};
  INSPAN_CHECK(db.run("TRUNCATE log_segments, log_pieces, file_chunks, bundles"));
  for (const Format& format : {derived, samples_format()}) {
    INSPAN_TRY(empty, open_sqlite(":memory:", OpenMode::write_unflushed, format));
    INSPAN_TRY(target, store.open(format, OpenMode::write));
    INSPAN_CHECK(target.transaction([&] { return copy_tables(empty, target, format); }));
  }
  return {};
}

}  // namespace

Result<CopyCounts> copy_store(const Store& from, const Store& to, const Format& derived,
                              const std::function<Result<>(Database& state)>& finish) {
  INSPAN_CHECK(from.open(state_format(), OpenMode::write));
  INSPAN_TRY(source, from.open(state_format(), OpenMode::read));
  INSPAN_CHECK(read_cluster(source));
  INSPAN_TRY(target, to.open(state_format(), OpenMode::write));
  INSPAN_TRY(existing, find_cluster(target));
  if (existing) return fail(ErrorKind::conflict, "{} has a cluster already; give a database that has none", to.name());

  CopyCounts copied;
  const auto copy_the_rest = [&]() -> Result<> {
    // The first read fixes the transaction's snapshot.
    INSPAN_TRY(runs, source.number("SELECT count(*) FROM runs"));
    INSPAN_CHECK(copy_database(from, to, samples_format()));
    INSPAN_TRY(keys, from.logs()->begun_before(Time::max()));
    for (const AttemptKey& key : keys) INSPAN_CHECK(copy_log(*from.logs()->of(key), *to.logs(), key));
    INSPAN_TRY(blob_store_names, from.blob_store_names());
    for (const std::string& store_name : blob_store_names)
      INSPAN_CHECK(from.files(store_name).copy_to(to.files(store_name)));
    copied = {*runs, std::ssize(keys)};
    return target.transaction(
        [&] { return copy_tables(source, target, state_format()).and_then([&] { return finish(target); }); });
  };
  const Result<> outcome = copy_database(from, to, derived).and_then([&] { return source.transaction(copy_the_rest); });
  if (!outcome && to.is_shared()) std::ignore = clear_shared(to, derived);
  return outcome.map([&] { return copied; });
}

}  // namespace inspan::store
