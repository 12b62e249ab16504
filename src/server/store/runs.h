// Runs, attempts and nodes in the state database.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/changes.h"
#include "server/store/database.h"

namespace inspan::store {

// Within the caller's transaction.
Result<> write(Database& db, const Changes& changes);

Result<Snapshot> load_snapshot(Database& db);

// Without its sealed part.
Result<Run> load_run(Database& db, RunId id);

// This reads only the state and the attempts.
Result<Run> load_run(Database& db, const std::shared_ptr<const Submission>& known);

// By id, or the latest with that name. Fails as `not_found`, with a suggestion where there is one.
Result<Run> find_run(Database& db, const std::string& project, const std::string& name_or_id);

Result<std::optional<RunId>> run_with_key(Database& db, const Submission& submission);

// Of the ended attempts of that user's dev environments with that name.
struct EarlierWork {
  std::optional<Attempt> last;   // that started
  std::optional<Attempt> saved;  // the last whose working folder was
};
Result<EarlierWork> earlier_work(Database& db, const Submission& submission);

// Looks at every run.
Result<bool> has_had_runs(Database& db, const std::string& user);

struct RunPage {
  std::string project;
  bool finished_too = false;
  int limit = 0;
  std::optional<RunId> before;
  RunId parent = 0;                   // lists its elements instead of the runs that users submitted
  std::optional<std::string> search;  // in lower case: part of its name, its user or its commands
  std::optional<std::string> user;
  std::optional<Status> status;
};
Result<std::vector<RunId>> list_run_ids(Database& db, const RunPage& page);
Result<std::vector<Run>> list_runs(Database& db, const RunPage& page);

// Of every project, oldest first.
Result<std::vector<Run>> runs_after(Database& db, RunId after, int most);

// Those that have a live attempt.
Result<std::vector<RunId>> live_run_ids(Database& db);

struct EndedAttempt {
  Attempt attempt;
  std::int64_t ending = 0;  // its place among all that have ended
  Time heard_at;
};
Result<std::vector<EndedAttempt>> endings_after(Database& db, std::int64_t ending, int most);
Result<std::int64_t> last_ending(Database& db);

Result<std::optional<Attempt>> find_attempt(Database& db, const AttemptKey& key);
Result<std::vector<Attempt>> last_attempts(Database& db, RunId run, int most);

}  // namespace inspan::store
