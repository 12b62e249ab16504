// The interface that the SQLite and PostgreSQL drivers implement. Statements are written once, in the SQL that both
// accept, with `?` or `?N` as placeholders.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json/codec.h"
#include "base/types/quantity.h"
#include "base/types/result.h"
#include "core/model/run_id.h"

namespace inspan::store {

struct Blob {
  std::string_view bytes;
};

// An argument that is bound to a statement. A null value still has a type. Texts and blobs are not copied.
struct Value {
  enum class Type : std::uint8_t { number, text, blob };

  Value(std::int64_t whole) : number(whole) {}
  template <class Tag>
  Value(SerialId<Tag> id) : number(id.value()) {}
  Value(Time time) : number(time.time_since_epoch().count()) {}
  Value(const std::string& text) : type(Type::text), bytes(text) {}
  Value(Blob blob) : type(Type::blob), bytes(blob.bytes) {}
  template <class T>
  Value(const std::optional<T>& maybe) : Value(maybe ? Value(*maybe) : null(Value(T()).type)) {}

  static Value null(Type of) {
    Value value(0);
    std::tie(value.type, value.is_null) = std::pair(of, true);
    return value;
  }

  Type type = Type::number;
  bool is_null = false;
  std::int64_t number = 0;
  std::string_view bytes;
};

// The current row of a query's result.
class Row {
 public:
  virtual ~Row() = default;

  virtual bool is_null(int column) const = 0;
  virtual std::int64_t number(int column) const = 0;
  virtual std::string_view bytes(int column) const = 0;  // The view is valid until the next row.

  RunId run(int column) const { return RunId(number(column)); }
  Time time(int column) const { return Time(Duration(number(column))); }
  std::string text(int column) const { return std::string(bytes(column)); }
  std::optional<std::string> maybe_text(int column) const {
    return is_null(column) ? std::nullopt : std::optional(text(column));
  }

  // Decodes a column of JSON.
  template <class T>
  Result<T> record(int column) const {
    auto item = json::decode<T>(bytes(column));
    if (!item) return fail(ErrorKind::damaged, "a stored record cannot be read: {}", item.error().message);
    return item;
  }
};

using RowVisitor = std::function<Result<>(const Row&)>;

// The schema of one database, as the list of its migrations.
struct Format {
  std::string_view name;
  std::int32_t application_id = 0;
  // The script at index N takes format version N to N + 1. A script that has been released never changes.
  std::span<const std::string_view> migrations;

  // Fails if the database has a later version than this program knows.
  Result<> check_version(std::int64_t version, const std::string& database) const {
    if (version <= std::ssize(migrations)) return {};
    return fail(ErrorKind::damaged, "{} has format {}, and this program knows only up to {}; run a newer inspan",
                database, version, migrations.size());
  }
};

enum class OpenMode : std::uint8_t {
  read,
  write,           // A commit survives a loss of power.
  write_unflushed  // A commit survives the end of this process, but perhaps not a loss of power.
};

// A connection to a database, for one thread at a time. Most code uses it through Database.
class Connection {
 public:
  virtual ~Connection() = default;

  // Runs a statement, and calls `visit` with each row. Statements are prepared once, and cached by the address of
  // `sql`. Within a transaction, a statement with no `visit` may be only queued, and its failure then fails the commit.
  virtual Result<> each(const char* sql, std::span<const Value> values, const RowVisitor& visit) = 0;

  // Runs `work` in a transaction, which commits if `work` succeeds and rolls back otherwise. Within a transaction, a
  // reader sees a single snapshot. A nested transaction is part of the outer one.
  virtual Result<> transaction(const std::function<Result<>()>& work) = 0;

  // Visits every row of a table, without holding all of them in memory. `visit` must not use this connection.
  virtual Result<> scan(const std::string& table, const RowVisitor& visit) = 0;

  // Returns the approximate size of a table that is the only one in its format. A size below `exact_from` may be
  // overstated.
  virtual Result<Bytes> size_of(const std::string& table, Bytes exact_from) = 0;

  // Returns the database's name for messages, which never has a password in it.
  virtual const std::string& name() const = 0;

  // Every write that may take away a user's permission sets this flag. The owner of the authentication cache clears it
  // when it invalidates the cache.
  bool permissions_changed = false;
};

}  // namespace inspan::store
