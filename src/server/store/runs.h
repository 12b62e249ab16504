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
Result<Snapshot> load_snapshot(Database& db);

// Loads a run without its sealed (encrypted) part.
Result<Run> load_run(Database& db, RunId id);

// Loads a run whose submission the caller already has, which saves reading and decoding it.
Result<Run> load_run(Database& db, const std::shared_ptr<const Submission>& known);

// Finds a run by its id, or the latest run of that name. Fails as `not_found`, with a suggestion where there is one.
Result<Run> find_run(Database& db, const std::string& project, const std::string& name_or_id);

Result<std::optional<RunId>> run_with_key(Database& db, const Submission& submission);

// The relevant ended attempts of the dev environments that have the same project, user and name as a submission.
struct EarlierWork {
  std::optional<Attempt> last;  // The last attempt that started.
  std::optional<Attempt> saved;  // The last attempt whose working folder was saved.
};
Result<EarlierWork> earlier_work(Database& db, const Submission& submission);

// Returns whether the user has ever had a run, pruned ones included. This scans every run.
Result<bool> has_had_runs(Database& db, const std::string& user);

struct RunPage {
  std::string project;
  bool finished_too = false;
  int limit = 0;
  std::optional<RunId> before;
  RunId parent = 0;  // Lists this run's child runs, instead of the runs that users submitted.
  std::optional<std::string> search;  // A part of the name, the user or the commands, in lower case.
  std::optional<std::string> user;
  std::optional<Status> status;
};
Result<std::vector<RunId>> list_run_ids(Database& db, const RunPage& page);
Result<std::vector<Run>> list_runs(Database& db, const RunPage& page);

// Returns the runs of every project that follow an id, oldest first.
Result<std::vector<Run>> runs_after(Database& db, RunId after, int most);

// Returns the ids of the runs that have a live attempt.
Result<std::vector<RunId>> live_run_ids(Database& db);

struct EndedAttempt {
  Attempt attempt;
  std::int64_t ending = 0;  // The ending number: the attempt's place in the order in which all attempts ended.
  // When the server recorded the end, by its own clock.
  Time heard_at;
};
// Returns the attempts whose ending number is past `ending`, in order.
Result<std::vector<EndedAttempt>> endings_after(Database& db, std::int64_t ending, int most);
Result<std::int64_t> last_ending(Database& db);

Result<std::optional<Attempt>> find_attempt(Database& db, const AttemptKey& key);
Result<std::vector<Attempt>> last_attempts(Database& db, RunId run, int most);

}  // namespace inspan::store
