#include "server/store/sqlite.h"

#include <fcntl.h>

#include <map>

#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>
#include <sqlite3.h>

#include "base/os/file.h"

namespace inspan::store {
namespace {

class SqliteRow : public Row {
 public:
  explicit SqliteRow(SQLite::Statement& statement) : statement_(statement) {}

  bool is_null(int column) const override { return statement_.isColumnNull(column); }
  std::int64_t number(int column) const override { return statement_.getColumn(column).getInt64(); }
  std::string_view bytes(int column) const override {
    const SQLite::Column value = statement_.getColumn(column);
    const void* start = value.getBlob();
    return {static_cast<const char*>(start), static_cast<std::size_t>(value.getBytes())};
  }

 private:
  SQLite::Statement& statement_;
};

class Sqlite : public Connection {
 public:
  explicit Sqlite(std::string path) : path_(std::move(path)) {}

  Result<> open(OpenMode mode, const Format& format, bool checks) {
    constexpr int kBusyTimeoutMs = 5000;
    return catch_errors([&]() -> Result<> {
      const int flags = mode == OpenMode::read ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
      file_.emplace(path_, flags | SQLITE_OPEN_NOMUTEX, kBusyTimeoutMs);
      // A reader's cache is small, since there are many readers and the kernel caches the pages too.
      if (mode == OpenMode::read) file_->exec("PRAGMA cache_size = -256");
      if (mode == OpenMode::read) return {};
      // Until the file has passed its checks, closing it must not change it.
      sqlite3_db_config(file_->getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
      file_->exec(mode == OpenMode::write ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
      INSPAN_CHECK(check_and_migrate(format, checks));
      sqlite3_db_config(file_->getHandle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
      return {};
    });
  }

  Result<> each(const char* sql, std::span<const Value> values, const RowVisitor& visit) override {
    std::optional<SQLite::Statement>& statement = statements_[sql];
    Result<> outcome = catch_errors([&] {
      if (!statement) statement.emplace(*file_, sql);
      statement->tryReset();
      statement->clearBindings();
      for (int place = 1; const Value& value : values) bind(*statement, place++, value);
      return step(*statement, visit);
    });
    if (statement) statement->tryReset();
    return outcome;
  }

  Result<> transaction(const std::function<Result<>()>& work) override {
    if (sqlite3_get_autocommit(file_->getHandle()) == 0) return work();
    INSPAN_CHECK(each("BEGIN", {}, nullptr));
    // This guard rolls back what is not committed, however `work` ends, an exception included. After some failures,
    // SQLite has rolled back by itself.
    const std::shared_ptr<sqlite3> undo(file_->getHandle(), [](sqlite3* handle) {
      if (sqlite3_get_autocommit(handle) == 0) sqlite3_exec(handle, "ROLLBACK", nullptr, nullptr, nullptr);
    });
    return catch_errors(work).and_then([this] { return each("COMMIT", {}, nullptr); });
  }

  Result<> scan(const std::string& table, const RowVisitor& visit) override {
    return catch_errors([&] {
      SQLite::Statement statement(*file_, "SELECT * FROM " + table);
      return step(statement, visit);
    });
  }

  Result<Bytes> size_of(const std::string& /*table*/, Bytes /*exact_from*/) override {
    Bytes size;
    INSPAN_CHECK(
        each("SELECT (page_count - freelist_count) * page_size"
             " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
             {}, [&](const Row& row) {
               size = {row.number(0)};
               return Result<>();
             }));
    return size;
  }

  const std::string& name() const override { return path_; }

  Result<> check(const std::stop_token& stop) {
    const std::stop_callback interrupt(stop, [this] { sqlite3_interrupt(file_->getHandle()); });
    return catch_errors([&]() -> Result<> {
      if (stop.stop_requested() || file_->execAndGet("PRAGMA quick_check(1)").getString() == "ok") return {};
      return fail(ErrorKind::damaged, "{} is damaged: it fails SQLite's integrity check", path_);
    });
  }

 private:
  static void bind(SQLite::Statement& statement, int place, const Value& value) {
    if (value.is_null) return;
    if (value.type == Value::Type::number) return statement.bind(place, value.number);
    if (value.type == Value::Type::text) return statement.bind(place, std::string(value.bytes));
    const void* start = value.bytes.empty() ? "" : value.bytes.data();
    statement.bindNoCopy(place, start, static_cast<int>(value.bytes.size()));
  }

  static Result<> step(SQLite::Statement& statement, const RowVisitor& visit) {
    while (statement.executeStep()) {
      if (visit) INSPAN_CHECK(visit(SqliteRow(statement)));
    }
    return {};
  }

  // Runs `work`, and turns SQLite's exceptions into errors.
  Result<> catch_errors(const std::function<Result<>()>& work) const {
    try {
      return work();
    } catch (const SQLite::Exception& error) {
      const int code = error.getErrorCode() & 0xff;
      // SQLite reports a plain I/O error if it has no room for its shared-memory file.
      const auto is_full = [&] { return os::free_space(os::parent_of(path_)).value_or(kMegabyte) < kMegabyte; };
      if (code == SQLITE_FULL || (code == SQLITE_IOERR && is_full()))
        return fail(ErrorKind::no_space, "the server's disk is full");
      if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) {
        return fail(ErrorKind::damaged, "{} is damaged: {}", path_, error.what());
      }
      return fail(code == SQLITE_IOERR ? ErrorKind::no_space : ErrorKind::failed, "cannot use {}: {}", path_,
                  error.what());
    }
  }

  Result<> check_and_migrate(const Format& format, bool checks) {
    const std::int64_t version = file_->execAndGet("PRAGMA user_version").getInt64();
    const std::int64_t application = file_->execAndGet("PRAGMA application_id").getInt64();
    const bool is_new = version == 0 && file_->execAndGet("SELECT count(*) FROM sqlite_schema").getInt64() == 0;
    if (!is_new && (application != format.application_id || version < 1)) {
      return fail(ErrorKind::damaged, "{} is not a database of inspan's", path_);
    }
    INSPAN_CHECK(format.check_version(version, path_));
    if (checks) INSPAN_CHECK(check({}));

    file_->exec("PRAGMA journal_mode = WAL; PRAGMA secure_delete = FAST");
    if (version == std::ssize(format.migrations)) return {};
    return transaction([&]() -> Result<> {
      for (const std::string_view script : format.migrations.subspan(version)) file_->exec(std::string(script));
      file_->exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", format.application_id,
                              format.migrations.size()));
      return {};
    });
  }

  std::string path_;
  std::optional<SQLite::Database> file_;
  std::map<const char*, std::optional<SQLite::Statement>> statements_;
};

}  // namespace

Result<Database> open_sqlite(const std::string& path, OpenMode mode, const Format& format, bool checks) {
  // SQLite's memory statistics are turned off, since they take a lock that all threads share.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  // The file is created here since SQLite would make it readable by all. SQLite gives its other files the same mode.
  if (mode != OpenMode::read && path != ":memory:" && !os::exists(path))
    INSPAN_CHECK(os::open_file(path, O_WRONLY | O_CREAT));
  const auto connection = std::make_shared<Sqlite>(path);
  INSPAN_CHECK(connection->open(mode, format, checks));
  return Database(connection);
}

Result<> check_sqlite(const std::string& path, const std::stop_token& stop) {
  Sqlite reader(path);
  return reader.open(OpenMode::read, {}, false).and_then([&] { return reader.check(stop); });
}

}  // namespace inspan::store
