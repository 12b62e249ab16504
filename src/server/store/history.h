// Measures, amends and deletes the records of finished work in the state database.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"
#include "server/store/database.h"

namespace inspan::store {

// What retention needs to know of a run. A summary costs far less to read than the whole run.
struct RunSummary {
  RunId id;
  std::string project;
  std::string user;
  std::string name;
  Origin origin;
  RunState state;
  Bytes size;  // The approximate size of the rows of the run and its attempts.
  // The highest ending number among the run's attempts. See EndedAttempt in runs.h.
  std::int64_t last_ending = 0;
  bool has_live_namesake = false;  // The run is a dev environment, and a live one of its name may reuse its folder.
};

Result<std::optional<RunSummary>> summary_of(Database& db, RunId id);
Result<std::vector<RunSummary>> summaries_after(Database& db, RunId after, int max_count);

// A run's project and user. Both are empty for a run that the store does not have.
struct Owner {
  std::string project;
  std::string user;
};
Result<Owner> owner_of(Database& db, RunId id);

// Returns the live runs that have uploads, or that are dev environments.
Result<std::vector<RunId>> live_runs_with_files(Database& db);

Result<std::vector<RunId>> child_runs_after(Database& db, const Submission& parent, RunId after, int max_count);
Result<std::vector<Attempt>> attempts_of(Database& db, RunId run);

struct EventSummary {
  std::int64_t id = 0;
  Time time;
  std::string user;  // The owner of the event's run, or else its actor. It is empty if there is neither.
  Bytes size;
  std::optional<RunId> finished;  // The event's run, if that has finished by now. A run's end always has an event.
};
Result<std::vector<EventSummary>> event_summaries_after(Database& db, std::int64_t after, int max_count);

Result<RunId> last_run(Database& db);
Result<std::int64_t> last_event(Database& db);

// The functions below must be called within the engine's transaction.

// Both functions overwrite a stored record. They are only for records that the control core no longer has in memory.
Result<> rewrite(Database& db, const Attempt& attempt);
Result<> rewrite(Database& db, RunId run, const RunState& state);

// Deletes a finished run and its attempts, but not its events. The run's id is never given again. The caller must keep
// the attempt that ended last, since the next ending number is counted from it.
Result<> delete_run(Database& db, RunId run);

// Deletes the events in this range of ids that are the user's, or whose run has been deleted. The caller must keep the
// newest event, since the next id is counted from it.
Result<> delete_events(Database& db, const std::string& user, std::int64_t first, std::int64_t last);

}  // namespace inspan::store
