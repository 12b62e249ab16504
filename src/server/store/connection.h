// What SQLite and PostgreSQL each provide. Statements are written once, in the SQL that both take, with `?` or `?N` for
// their arguments.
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

namespace inspan::store {

struct Blob {
  std::string_view bytes;
};

// A statement's argument. One that is null still has its type.
struct Value {
  enum class Type : std::uint8_t { number, text, blob };

  Value(std::int64_t whole) : number(whole) {}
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

class Row {
 public:
  virtual ~Row() = default;

  virtual bool is_null(int column) const = 0;
  virtual std::int64_t number(int column) const = 0;
  virtual std::string_view bytes(int column) const = 0;  // good until the next row

  Time time(int column) const { return Time(Duration(number(column))); }
  std::string text(int column) const { return std::string(bytes(column)); }
  std::optional<std::string> maybe_text(int column) const {
    return is_null(column) ? std::nullopt : std::optional(text(column));
  }

  template <class T>
  Result<T> record(int column) const {
    auto item = json::decode<T>(bytes(column));
    if (!item) return fail(ErrorKind::damaged, "a stored record cannot be read: {}", item.error().message);
    return item;
  }
};

using Visit = std::function<Result<>(const Row&)>;

struct Format {
  std::string_view name;
  std::int32_t application_id = 0;
  // The script at N takes format version N to N + 1. One that has been released never changes.
  std::span<const std::string_view> migrations;

  // Refuses a later one.
  Result<> check_version(std::int64_t version, const std::string& database) const {
    if (version <= std::ssize(migrations)) return {};
    return fail(ErrorKind::damaged, "{} has format {}, and this program knows only up to {}; run a newer inspan",
                database, version, migrations.size());
  }
};

enum class Mode : std::uint8_t {
  read,
  write,           // a commit survives a loss of power
  write_unflushed  // a commit survives the end of this process
};

class Connection {
 public:
  virtual ~Connection() = default;

  // Statements are prepared once and found again by the address of `sql`. Within a transaction, one with no `visit` may
  // be only queued, and its failure then fails the commit.
  virtual Result<> each(const char* sql, std::span<const Value> values, const Visit& visit) = 0;

  // Commits if `work` succeeds, and otherwise undoes it. A reader sees a single moment within one. One that is begun
  // inside another is part of that.
  virtual Result<> transaction(const std::function<Result<>()>& work) = 0;

  // Every row, without holding them all. `visit` must not use this connection.
  virtual Result<> scan(const std::string& table, const Visit& visit) = 0;

  // About what a table takes that is its format's only one. Below `exact_from` it may be given as more.
  virtual Result<Bytes> size_of(const std::string& table, Bytes exact_from) = 0;

  // For messages. It has no password.
  virtual const std::string& name() const = 0;

  // Set by whatever may take a user's right away, and cleared by whoever remembers rights.
  bool changed_rights = false;
};

}  // namespace inspan::store
