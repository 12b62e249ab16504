#include "server/store/postgres/postgres.h"

#include <array>
#include <utility>

#include <boost/algorithm/string/replace.hpp>

#include "server/store/pipeline.h"

namespace inspan::store {
namespace {

// The settings of every session. Each statement is meant to use an index, and is planned only once, however small its
// tables are at that time.
constexpr std::string_view kSettings =
    "SET search_path = inspan; SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; SET jit = off;"
    " SET default_transaction_isolation = 'read committed'; SET tcp_keepalives_idle = 10;"
    " SET tcp_keepalives_interval = 2; SET lock_timeout = '5s';";

// Makes commits durable. A stricter setting, such as remote_apply, is left as it is.
constexpr std::string_view kSynchronousCommit =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

// The fence, which divides by zero unless the leader number is still ours. It is sent together with the commit, so a
// paused server never holds its row lock. That lock makes a new leader wait for the commit, but lets the lease be
// renewed meanwhile.
constexpr const char* kFence = "SELECT 1 / count(*) FROM (SELECT FROM cluster WHERE leader = ? FOR KEY SHARE) AS ours";

// Translates a migration script from SQLite's dialect.
std::string to_postgres_types(std::string_view script) {
  std::string text(script);
  for (const auto& [sqlite, postgres] : {std::pair(" STRICT, WITHOUT ROWID;", ";"),
                                         {" STRICT;", ";"},
                                         {" INTEGER", " BIGINT"},
                                         {" BLOB", " BYTEA"},
                                         {" TEXT", " TEXT COLLATE \"C\""}}) {
    boost::replace_all(text, sqlite, postgres);
  }
  return text;
}

class Postgres : public Connection {
 public:
  Postgres(std::string url, std::string name, OpenMode mode, std::optional<std::int64_t> leader)
      : url_(std::move(url)), name_(std::move(name)), mode_(mode), leader_(leader) {}

  Result<> each(const char* sql, std::span<const Value> values, const RowVisitor& visit) override {
    const bool writes = !std::string_view(sql).starts_with("SELECT");
    // A leader's write needs a transaction for the fence. Any other write commits by itself, so a process that is
    // paused just then holds no lock.
    if (writes && !current_ && leader_) return transaction([&] { return each(sql, values, visit); });
    INSPAN_CHECK(begin());
    if (writes && current_) current_->wrote = true;
    session_->queue(sql, values);
    return !visit && current_ && !session_->is_full() ? Result<>() : wait(visit);
  }

  Result<> transaction(const std::function<Result<>()>& work) override {
    if (current_) return work();
    // This guard rolls back what is not committed, however `work` ends, an exception included. It does not wait for the
    // rollback, which spares a reader one round trip.
    const std::shared_ptr<Transaction> ended(&current_.emplace(), [this](const Transaction* left) {
      if (left->begun && session_) {
        session_->queue("ROLLBACK", {});
        session_->flush();
      }
      current_.reset();
    });
    Result<> outcome = work();
    if (current_->failure) return fail(*current_->failure);
    if (!outcome || !current_->wrote) return outcome;
    if (leader_) session_->queue(kFence, std::array{Value(*leader_)});
    session_->queue("COMMIT", {});
    current_->begun = false;
    return wait(nullptr);
  }

  Result<> scan(const std::string& table, const RowVisitor& visit) override {
    return transaction([&]() -> Result<> {
      INSPAN_CHECK(begin());
      session_->queue_once("DECLARE scan NO SCROLL CURSOR FOR SELECT * FROM " + table);
      for (bool more = true; std::exchange(more, false);) {
        session_->queue_once("FETCH 1000 FROM scan");
        INSPAN_CHECK(wait([&](const Row& row) {
          more = true;
          return visit(row);
        }));
      }
      session_->queue_once("CLOSE scan");
      return wait(nullptr);
    });
  }

  // A table's files do not shrink when rows are deleted, so above `exact_from` the rows themselves are measured.
  Result<Bytes> size_of(const std::string& table, Bytes exact_from) override {
    INSPAN_CHECK(begin());
    session_->queue_once(
        fmt::format("SELECT CASE WHEN files <= {1} THEN files ELSE (SELECT sum(pg_column_size({0}.*)) FROM {0}) END"
                    " FROM pg_total_relation_size('{0}') AS files",
                    table, exact_from.value));
    Bytes size;
    INSPAN_CHECK(wait([&](const Row& row) {
      size = {row.number(0)};
      return Result<>();
    }));
    return size;
  }

  const std::string& name() const override { return name_; }

 private:
  struct Transaction {
    bool begun = false;  // BEGIN has been sent, which happens only with the first statement.
    bool wrote = false;
    std::optional<Error> failure;
  };

  tl::unexpected<Error> fail_session(const Error& cause) {
    session_.reset();
    if (current_) current_->failure = cause;
    return fail(cause);
  }

  Result<> connect() {
    INSPAN_TRY(session, Pipeline::open(url_, application_name_of(leader_)));
    session_ = std::move(session);
    return session_->script(fmt::format(
        "{} {}", kSettings, mode_ == OpenMode::write_unflushed ? "SET synchronous_commit = off" : kSynchronousCommit));
  }

  Result<> begin() {
    if (current_ && current_->failure) return fail(*current_->failure);
    if (current_ && current_->begun) return {};
    if (!session_ || !session_->is_alive()) {
      if (const Result<> connected = connect(); !connected) return fail_session(connected.error());
    }
    if (!current_) return {};
    session_->queue(mode_ == OpenMode::read ? "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" : "BEGIN", {});
    current_->begun = true;
    return {};
  }

  Result<> wait(const RowVisitor& visit) {
    const Result<Pipeline::Rows> rows = session_->wait();
    if (!rows) return fail_session(rows.error());
    return visit ? (*rows)(visit) : Result<>();
  }

  std::string url_;
  std::string name_;
  OpenMode mode_;
  std::optional<std::int64_t> leader_;
  std::unique_ptr<Pipeline> session_;
  std::optional<Transaction> current_;
};

}  // namespace

std::string application_name_of(std::optional<std::int64_t> leader) {
  return leader ? fmt::format("inspan leader {}", *leader) : "inspan";
}

Result<Database> open_postgres(const std::string& url, OpenMode mode, std::optional<std::int64_t> leader) {
  INSPAN_TRY(name, name_of_database(url));
  return Database(std::make_shared<Postgres>(url, name, mode, leader));
}

Result<> migrate_postgres(const std::string& url, const Format& format) {
  INSPAN_TRY(name, name_of_database(url));
  INSPAN_TRY(session, Pipeline::open(url, application_name_of({})));
  // The advisory lock serialises servers that start together. The schema is created only if it is missing, since it may
  // have been made for a role that cannot create one.
  INSPAN_CHECK(
      session->script("BEGIN; SET LOCAL search_path = inspan; SET LOCAL idle_in_transaction_session_timeout = '5s';"
                      " SELECT pg_advisory_xact_lock(1768846080);"
                      " DO $$BEGIN IF to_regnamespace('inspan') IS NULL THEN CREATE SCHEMA inspan; END IF; END$$;"
                      " CREATE TABLE IF NOT EXISTS formats (application BIGINT PRIMARY KEY, version BIGINT NOT NULL)"));
  session->queue(
      "SELECT version, current_setting('server_encoding') IN ('UTF8', 'SQL_ASCII')"
      " FROM (SELECT max(version) AS version FROM formats WHERE application = ?) AS ours",
      std::array{Value(format.application_id)});
  INSPAN_TRY(rows, session->wait());
  std::int64_t version = 0;
  INSPAN_CHECK(rows([&](const Row& row) -> Result<> {
    version = row.number(0);
    if (row.number(1) == 0) return fail(ErrorKind::failed, "{} must have the encoding UTF8", name);
    return format.check_version(version, name);
  }));
  if (version == std::ssize(format.migrations)) return {};
  for (const std::string_view script : format.migrations.subspan(version))
    INSPAN_CHECK(session->script(to_postgres_types(script)));
  return session->script(fmt::format(
      "INSERT INTO formats VALUES ({}, {}) ON CONFLICT (application) DO UPDATE SET version = excluded.version; COMMIT",
      format.application_id, format.migrations.size()));
}

}  // namespace inspan::store
