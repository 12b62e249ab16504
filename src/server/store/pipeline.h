// One session with PostgreSQL, in which statements are sent without waiting for those before them. libpq is loaded for
// the first.
#pragma once

#include <map>
#include <memory>

#include "server/store/connection.h"

struct pg_conn;

namespace inspan::store {

// "PostgreSQL's DATABASE at HOST". Fails for what is not a postgresql:// URL, without repeating it.
Result<std::string> name_of_database(const std::string& url);

// After any failure it is of no further use.
class Pipeline {
 public:
  // `role` is shown as the session's application name.
  static Result<std::unique_ptr<Pipeline>> open(const std::string& url, const std::string& role);
  ~Pipeline();
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  // Any number of statements with no arguments. Nothing may be queued.
  Result<> script(const std::string& sql);

  void queue(const char* literal, std::span<const Value> values);
  void queue_once(const std::string& sql);

  // Whether so much is queued that it should be waited for.
  bool is_full() const;

  // Sends what is queued.
  void flush();

  // Waits for all that is queued, and gives what visits the rows of the last statement. That may use the session.
  using Rows = std::function<Result<>(const Visit&)>;
  Result<Rows> wait();

  // Between transactions: false if the database has ended the session.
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
