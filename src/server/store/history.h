// Measuring, amending and deleting the records of finished work in the state database.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/model/run.h"
#include "server/store/database.h"

namespace inspan::store {

// What retention needs to know of a run. It costs far less to read than the whole run.
struct RunSummary {
  RunId id = 0;
  std::string project;
  std::string user;
  std::string name;
  Origin origin;
  RunState state;
  Bytes size;  // This is about what its rows and those of its attempts take.
  std::int64_t last_ending = 0;
  bool has_live_namesake = false;  // It is a dev environment, and a live one may take up its working folder.
};

Result<std::optional<RunSummary>> summary_of(Database& db, RunId id);
Result<std::vector<RunSummary>> summaries_after(Database& db, RunId after, int most);

// Both names are empty for a run that the store does not have.
struct Owner {
  std::string project;
  std::string user;
};
Result<Owner> owner_of(Database& db, RunId id);

// The live runs that have uploads, or that are dev environments.
Result<std::vector<RunId>> live_runs_with_files(Database& db);

Result<std::vector<RunId>> elements_after(Database& db, const Submission& parent, RunId after, int most);
Result<std::vector<Attempt>> attempts_of(Database& db, RunId run);

struct EventSummary {
  std::int64_t id = 0;
  Time time;
  std::string user;  // The owner of its run, or else its actor. It is empty if it has neither.
  Bytes size;
  std::optional<RunId> finished;  // The run whose end it announces.
};
Result<std::vector<EventSummary>> event_summaries_after(Database& db, std::int64_t after, int most);

Result<RunId> last_run(Database& db);
Result<std::int64_t> last_event(Database& db);

// The rest are for the engine's transaction.

// These two are only for records that the control core no longer has.
Result<> rewrite(Database& db, const Attempt& attempt);
Result<> rewrite(Database& db, RunId run, const RunState& state);

// Deletes a finished run and its attempts, but not its events. Its id is never given again. The attempt that ended
// last must stay, since the next ending is counted from it.
Result<> delete_run(Database& db, RunId run);

// Deletes those events with these ids that are the user's, or whose run has been deleted. The newest event must stay.
Result<> delete_events(Database& db, const std::string& user, std::int64_t first, std::int64_t last);

}  // namespace inspan::store
