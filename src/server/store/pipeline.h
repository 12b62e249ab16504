// One session with PostgreSQL in libpq's pipeline mode, in which a statement is sent without waiting for the results of
// those before it. libpq is loaded at run time, when it is first needed.
#pragma once

#include <map>
#include <memory>

#include "server/store/connection.h"

struct pg_conn;

namespace inspan::store {

// Returns a name for messages, "PostgreSQL's DATABASE at HOST". Fails for anything but a postgresql:// URL. The error
// does not repeat the text, which may have a password in it.
Result<std::string> name_of_database(const std::string& url);

// A pipelined session, for one thread at a time. After any failure it must be discarded.
class Pipeline {
 public:
  // Connects. The application name is what pg_stat_activity shows for the session.
  static Result<std::unique_ptr<Pipeline>> open(const std::string& url, const std::string& application_name);
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // Runs any number of statements that have no arguments, and waits for them. Nothing may be queued at the time.
  Result<> script(const std::string& sql);

  // `queue` prepares a statement once and caches it by its address. `queue_once` does not prepare it.
  void queue(const char* literal, std::span<const Value> values);
  void queue_once(const std::string& sql);

  // Returns whether so much is queued that the caller should wait for it.
  bool is_full() const;

  // Sends what is queued, without waiting.
  void flush();

  // `wait` waits for all queued statements, and returns a function that visits the rows of the last one. The visitor
  // may use the session.
  using Rows = std::function<Result<>(const RowVisitor&)>;
  Result<Rows> wait();

  // Returns false if the database has ended the session. It must be called only between transactions.
  bool is_alive();

 private:
  Pipeline(pg_conn* session, std::string name) : session_(session), name_(std::move(name)) {}

  pg_conn* session_;
  std::string name_;
  std::map<const char*, std::string> prepared_;
  std::size_t queued_bytes_ = 0;
  int unanswered_flushes_ = 0;
  bool failed_to_send_ = false;
};

}  // namespace inspan::store
