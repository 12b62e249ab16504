#include "server/store/history.h"

#include <utility>

// The constants in these sizes estimate a row's other columns and its index entries, both here and in the inventory.
#define SUMMARIES_WHERE                                                                                     \
  "SELECT id, project, user_name, name, origin, state,"                                                     \
  " 500 + length(spec) + length(origin) + length(words) + length(state)"                                    \
  " + (SELECT coalesce(sum(length(record) + 80), 0) FROM attempts WHERE attempts.run = id),"                \
  " (SELECT coalesce(max(+ending), 0) FROM attempts WHERE attempts.run = id),"                              \
  " CASE WHEN is_dev = 1 THEN (SELECT count(*) FROM live_runs AS live WHERE live.run ="                     \
  " (SELECT max(later.id) FROM runs AS later WHERE later.project = runs.project AND later.name = runs.name" \
  " AND later.user_name = runs.user_name)) ELSE 0 END"                                                      \
  " FROM runs JOIN run_states ON run_states.run = id WHERE "
#define EVENT_OWNER "(SELECT user_name FROM runs WHERE runs.id = events.run)"

namespace inspan::store {
namespace {

// Reads a summary. A run whose records cannot be decoded is treated as live, so it is kept and blocks no other run.
Result<RunSummary> summary_in(const Row& row) {
  Origin origin = row.record<Origin>(4).value_or(Origin());
  RunState state = row.record<RunState>(5).value_or(RunState());
  return RunSummary{row.run(0),       row.text(1),     row.text(2),   row.text(3),      std::move(origin),
                    std::move(state), {row.number(6)}, row.number(7), row.number(8) > 0};
}

}  // namespace

Result<std::optional<RunSummary>> summary_of(Database& db, RunId id) {
  return db.all(SUMMARIES_WHERE "id = ?", {id}, summary_in).map(first_of<RunSummary>);
}

Result<std::vector<RunSummary>> summaries_after(Database& db, RunId after, int max_count) {
  return db.all(SUMMARIES_WHERE "id > ?1 AND run_states.run > ?1 ORDER BY id LIMIT ?2", {after, max_count}, summary_in);
}

Result<Owner> owner_of(Database& db, RunId id) {
  INSPAN_TRY(rows, db.all("SELECT project, user_name FROM runs WHERE id = ?", {id},
                          [](const Row& row) { return Result<Owner>({row.text(0), row.text(1)}); }));
  return first_of(std::move(rows)).value_or(Owner());
}

Result<std::vector<RunId>> live_runs_with_files(Database& db) {
  return db.run_ids(
      "SELECT run FROM live_runs WHERE EXISTS (SELECT 1 FROM runs WHERE id = run"
      " AND (is_dev = 1 OR origin LIKE '%\"bundle\"%'))"
      " OR EXISTS (SELECT 1 FROM run_states WHERE run_states.run = live_runs.run AND state LIKE '%\"bundle\"%')");
}

Result<std::vector<RunId>> child_runs_after(Database& db, const Submission& parent, RunId after, int max_count) {
  return db.run_ids("SELECT id FROM runs WHERE project = ? AND parent = ? AND id > ? ORDER BY id LIMIT ?",
                    {parent.project, parent.id, after, max_count});
}

Result<std::vector<Attempt>> attempts_of(Database& db, RunId run) {
  return db.all("SELECT record FROM attempts WHERE run = ? ORDER BY number, job", {run},
                [](const Row& row) { return row.record<Attempt>(0); });
}

Result<std::vector<EventSummary>> event_summaries_after(Database& db, std::int64_t after, int max_count) {
  return db.all("SELECT id, time, coalesce(" EVENT_OWNER
                ", actor, ''), 150 + length(message),"
                " CASE WHEN NOT EXISTS (SELECT 1 FROM live_runs WHERE live_runs.run = events.run) THEN run END"
                " FROM events WHERE id > ? ORDER BY id LIMIT ?",
                {after, max_count}, [](const Row& row) -> Result<EventSummary> {
                  const auto finished = row.is_null(4) ? std::nullopt : std::optional(row.run(4));
                  return EventSummary{row.number(0), row.time(1), row.text(2), {row.number(3)}, finished};
                });
}

Result<RunId> last_run(Database& db) {
  return db.run_id("SELECT max(id) FROM runs").map([](const auto& last) { return last.value_or(RunId()); });
}

Result<std::int64_t> last_event(Database& db) {
  return db.number("SELECT max(id) FROM events").map([](const auto& last) { return last.value_or(0); });
}

Result<> rewrite(Database& db, const Attempt& attempt) {
  const AttemptKey& key = attempt.key;
  return db.run("UPDATE attempts SET record = ? WHERE run = ? AND job = ? AND number = ?",
                {json::encode(attempt), key.run, key.job, key.number});
}

Result<> rewrite(Database& db, RunId run, const RunState& state) {
  return db.run("UPDATE run_states SET state = ? WHERE run = ?", {json::encode(state), run});
}

Result<> delete_run(Database& db, RunId run) {
  for (const int is_users_row : {0, 1}) {
    INSPAN_CHECK(
        db.run("DELETE FROM finished_runs WHERE (project, parent, user_name, status, run) ="
               " (SELECT project, parent, CASE WHEN ?2 = 1 THEN user_name ELSE '' END, status, id"
               " FROM runs JOIN run_states ON run_states.run = id WHERE id = ?1)",
               {run, is_users_row}));
  }
  for (const char* sql : {"INSERT INTO past_users SELECT user_name FROM runs WHERE id = ? ON CONFLICT DO NOTHING",
                          "UPDATE used_ids SET run = ?1 WHERE run < ?1", "DELETE FROM attempts WHERE run = ?",
                          "DELETE FROM run_states WHERE run = ?", "DELETE FROM update_keys WHERE run = ?",
                          "DELETE FROM runs WHERE id = ?"}) {
    INSPAN_CHECK(db.run(sql, {run}));
  }
  return {};
}

Result<> delete_events(Database& db, const std::string& user, std::int64_t first, std::int64_t last) {
  return db.run(
      "DELETE FROM events WHERE id BETWEEN ?2 AND ?3 AND ?1 ="
      " CASE WHEN run IS NULL THEN coalesce(actor, '') ELSE coalesce(" EVENT_OWNER ", ?1) END",
      {user, first, last});
}

}  // namespace inspan::store
