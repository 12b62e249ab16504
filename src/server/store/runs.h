// Writes the control core's changes to the state database, and reads runs and attempts back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/changes.h"
#include "server/store/database.h"

namespace inspan::store {

// Writes the changes of one step of the engine, within the caller's transaction.
Result<> write(Database& db, const Changes& changes);

// Loads all that the control core needs at start-up: the live runs, nodes, projects, fleets and rented machines.
Result<StoredState> load_snapshot(Database& db);

// Loads a run without its sealed (encrypted) part.
Result<Run> load_run(Database& db, RunId id);

// Loads a run whose submission the caller already has, which saves reading and decoding it.
Result<Run> load_run(Database& db, const std::shared_ptr<const Submission>& known);

// Finds a run by its id, or the latest run of that name. Fails as `not_found`, with a suggestion where there is one.
Result<Run> find_run(Database& db, const std::string& project, const std::string& name_or_id);

Result<std::optional<RunId>> find_by_idempotency_key(Database& db, const Submission& submission);

// The relevant ended attempts of the dev environments that have the same project, user and name as a submission.
struct PreviousDevAttempts {
  std::optional<Attempt> last;   // The last attempt that started.
  std::optional<Attempt> saved;  // The last attempt whose working folder was saved.
};
Result<PreviousDevAttempts> previous_dev_attempts(Database& db, const Submission& submission);

// Returns whether the user has ever had a run, pruned ones included. This scans every run.
Result<bool> has_had_runs(Database& db, const std::string& user);

struct RunQuery {
  std::vector<std::string> projects;
  bool include_finished = false;  // This has no effect if there is a `status`.
  int limit = 0;
  std::optional<RunId> before;
  RunId parent;  // Lists this run's child runs, instead of the runs that users submitted.
  // A part of the name, the user or the commands, in any case. The whole name of a child run finds that run too.
  std::string search;
  std::string user;  // An empty name stands for every user.
  std::optional<Status> status;
  std::optional<Time> since;  // The earliest time of submission.
};
// These two functions return the runs that match, newest first.
Result<std::vector<RunId>> list_run_ids(Database& db, const RunQuery& page);
Result<std::vector<Run>> list_runs(Database& db, const RunQuery& page);

// Returns the runs of every project that follow an id, oldest first.
Result<std::vector<Run>> runs_after(Database& db, RunId after, int max_count);

// Returns the ids of the runs that have a live attempt.
Result<std::vector<RunId>> live_run_ids(Database& db);

struct EndedAttempt {
  Attempt attempt;
  std::int64_t ending = 0;  // The ending number: the attempt's place in the order in which all attempts ended.
  // When the server recorded the end, by its own clock.
  Time heard_at;
};
// Returns the attempts whose ending number is past `ending`, in order.
Result<std::vector<EndedAttempt>> ended_attempts_after(Database& db, std::int64_t ending, int max_count);
Result<std::int64_t> last_ending(Database& db);

Result<std::optional<Attempt>> find_attempt(Database& db, const AttemptKey& key);
Result<int> count_jobs(Database& db, RunId run, int attempt);
Result<std::vector<Attempt>> last_attempts(Database& db, RunId run, int max_count);

}  // namespace inspan::store
