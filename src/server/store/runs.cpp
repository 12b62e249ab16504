#include "server/store/runs.h"

#include <algorithm>
#include <charconv>
#include <set>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/text/text.h"
#include "server/store/events.h"
#include "server/store/history.h"
#include "server/store/price_intervals.h"

namespace inspan::store {
namespace {

Result<Attempt> attempt_in(const Row& row) {
  return row.record<Attempt>(0);
}

std::string search_text_of(const Submission& submission) {
  return boost::to_lower_copy(
      printable(fmt::format("{} {} {} {}", submission.name, submission.user, joined(submission.spec.commands, " "),
                            joined(submission.spec.argv, " "))));
}

Result<> insert(Database& db, const Submission& submission) {
  const auto key = submission.idempotency_key.empty() ? std::nullopt : std::optional(submission.idempotency_key);
  const RunId parent = submission.origin.parent.value_or(RunId());
  INSPAN_CHECK(
      db.run("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
             " ON CONFLICT (id) DO UPDATE SET spec = excluded.spec, origin = excluded.origin, words = excluded.words",
             {submission.id, submission.project, submission.name, submission.user, key, submission.at,
              json::encode(submission.spec), json::encode(submission.origin), parent, submission.spec.dev ? 1 : 0,
              search_text_of(submission)}));
  return db.run("INSERT INTO live_runs VALUES (?, ?, ?, ?) ON CONFLICT (run) DO UPDATE SET sealed = excluded.sealed",
                {submission.id, submission.project, parent, Blob{submission.sealed}});
}

// Returns the jobs of the run's latest attempt. An earlier attempt may have had more jobs, but every attempt has job 0.
Result<std::vector<Attempt>> latest_attempts(Database& db, RunId id) {
  return db.all(
      "SELECT record FROM attempts WHERE run = ?1"
      " AND number = (SELECT max(number) FROM attempts WHERE run = ?1 AND job = 0) ORDER BY job",
      {id}, attempt_in);
}

Result<std::optional<Run>> read_run(Database& db, RunId id, std::string sealed = {}) {
  std::optional<Run> run;
  INSPAN_CHECK(
      db.each("SELECT name, project, user_name, idempotency_key, submitted_at, spec, state, origin"
              " FROM runs JOIN run_states ON run = id WHERE id = ?",
              {id}, [&](const Row& row) -> Result<> {
                INSPAN_TRY(spec, row.record<RunSpec>(5));
                INSPAN_TRY(state, row.record<RunState>(6));
                INSPAN_TRY(origin, row.record<Origin>(7));
                Submission submission{id,          row.text(0),     row.text(1), row.text(2),      row.text(3),
                                      row.time(4), std::move(spec), sealed,      std::move(origin)};
                run = {std::make_shared<const Submission>(std::move(submission)), std::move(state), {}};
                return {};
              }));
  if (!run) return run;
  INSPAN_TRY(jobs, latest_attempts(db, id));
  run->jobs = std::move(jobs);
  return run;
}

Result<Run> require_found(const Database& db, RunId id, Result<std::optional<Run>> found) {
  INSPAN_TRY(run, std::move(found));
  if (!run) return fail(ErrorKind::damaged, "{} is damaged: run {} is missing", db.name(), id);
  return std::move(*run);
}

tl::unexpected<Error> no_such_run(Database& db, const std::string& project, const std::string& typed) {
  const auto recent =
      db.texts("SELECT name FROM runs WHERE project = ? AND parent = 0 ORDER BY id DESC LIMIT 200", {project});
  const auto meant = recent ? closest_match(typed, *recent) : std::nullopt;
  return fail(ErrorKind::not_found, "project {} has no run '{}'; {}", project, printable(typed.substr(0, 100)),
              meant ? fmt::format("did you mean {}?", *meant) : "`inspan ps -a` lists them");
}

template <class Record>
Result<> update(Database& db, const Updates<Record>& updates, const char* put, const char* remove) {
  for (const auto& [key, record] : updates)
    INSPAN_CHECK(record ? db.run(put, {key, json::encode(*record)}) : db.run(remove, {key}));
  return {};
}

template <class Record>
Result<> read_records(Database& db, const char* sql, std::vector<Record>& records) {
  return db.all(sql, {}, [](const Row& row) { return row.record<Record>(0); }).map([&](std::vector<Record> all) {
    records = std::move(all);
  });
}

// Stores the key of a request that updated a run. Only a run's latest keys are kept, since a service can be updated for
// ever.
Result<> add_update_key(Database& db, const RequestKey& request, RunId run, Time now) {
  constexpr int kMaxUpdateKeysPerRun = 1000;
  const auto& [project, user, key] = request;
  INSPAN_CHECK(db.run("INSERT INTO update_keys VALUES (?, ?, ?, ?, ?)", {project, user, key, run, now}));
  return db.run(
      "DELETE FROM update_keys WHERE run = ?1 AND used_at <"
      " (SELECT used_at FROM update_keys WHERE run = ?1 ORDER BY used_at DESC LIMIT 1 OFFSET ?2)",
      {run, kMaxUpdateKeysPerRun - 1});
}

Result<> mark_finished(Database& db, RunId id, Status status) {
  INSPAN_CHECK(db.run("DELETE FROM live_runs WHERE run = ?", {id}));
  return db.run(
      "INSERT INTO finished_runs SELECT project, parent, '', ?2, id, submitted_at FROM runs WHERE id = ?1"
      " UNION ALL SELECT project, parent, user_name, ?2, id, submitted_at FROM runs WHERE id = ?1"
      " ON CONFLICT DO NOTHING",
      {id, std::string(name_of(status))});
}

// Returns the lowest id of the runs that were submitted at that time or later. Ids rise with time unless the clock was
// set back, and the query allows for that by taking the lowest of the first runs, and not just the first.
Result<std::optional<RunId>> first_run_since(Database& db, Time since) {
  return db.run_id(
      "SELECT min(id) FROM (SELECT id FROM runs WHERE submitted_at >= ? ORDER BY submitted_at LIMIT 1000) AS "
      "first_runs",
      {since});
}

// In these statements, ?1 is the project, ?2 the parent, ?3 and ?4 the bounds of the ids, ?5 the page's size, ?6 the
// user or an empty text, ?7 the status or an empty text, ?8 the earliest submission and ?9 the text to search for.
#define HAS_WORDS "(?9 = '' OR replace(words, ?9, '') <> words)"
#define IS_WANTED                                                     \
  "(?6 = '' OR user_name = ?6) AND submitted_at >= ?8 AND " HAS_WORDS \
  " AND (?7 = '' OR (SELECT status FROM run_states WHERE run_states.run = id) = ?7)"

constexpr const char* kListLive =
    "SELECT run FROM live_runs AS live WHERE project = ?1 AND parent = ?2 AND run >= ?3 AND run < ?4"
    " AND (SELECT " IS_WANTED " FROM runs WHERE id = live.run) ORDER BY run DESC LIMIT ?5";

constexpr const char* kListFinished =
    "SELECT run FROM finished_runs WHERE project = ?1 AND parent = ?2 AND user_name = ?6 AND status = ?7"
    " AND run >= ?3 AND run < ?4 AND submitted_at >= ?8"
    " AND (?9 = '' OR (SELECT " HAS_WORDS " FROM runs WHERE id = run)) ORDER BY run DESC LIMIT ?5";

// Here ?10 is the whole name, and ?11 says whether a finished run will do. The `+ 0` keeps a planner from reading
// all runs in the order of their ids.
constexpr const char* kListNamedChildren =
    "SELECT id FROM runs WHERE project = ?1 AND name = ?10 AND parent <> ?2 AND id >= ?3 AND id < ?4 AND " IS_WANTED
    " AND (?11 = 1 OR EXISTS (SELECT 1 FROM live_runs WHERE run = id)) ORDER BY id + 0 DESC LIMIT ?5";

// Merges one page of runs from several lists. Each list is one range of an index, so a page costs the same however long
// the history is. Only a search reads runs that it does not return.
struct RunPage {
  Database& db;
  const RunQuery& query;
  RunId least;  // No run with a lower id can be on the page.
  std::set<RunId> ids;

  Result<> add_runs_of(const std::string& project) {
    const RunId before = query.before.value_or(RunId(INT64_MAX));
    const Time since = query.since.value_or(Time());
    const std::string words = boost::to_lower_copy(query.search);
    const std::string status(query.status ? name_of(*query.status) : "");
    const auto add_list = [&](const char* sql, const std::string& of_status) {
      return add(sql, {project, query.parent, least, before, query.limit, query.user, of_status, since, words});
    };
    if (!query.status || !is_final(*query.status)) INSPAN_CHECK(add_list(kListLive, status));
    for (const Status each : {Status::done, Status::failed, Status::terminated}) {
      if (query.status ? each == query.status : query.include_finished)
        INSPAN_CHECK(add_list(kListFinished, std::string(name_of(each))));
    }
    if (query.parent != RunId() || query.search.find('.') == std::string::npos) return {};
    return add(kListNamedChildren, {project, query.parent, least, before, query.limit, query.user, status, since, words,
                                    query.search, query.status || query.include_finished ? 1 : 0});
  }

  Result<> add(const char* sql, Database::Values values) {
    INSPAN_TRY(more, db.run_ids(sql, values));
    ids.insert(more.begin(), more.end());
    while (std::ssize(ids) > query.limit) ids.erase(ids.begin());
    if (!ids.empty() && std::ssize(ids) == query.limit) least = *ids.begin();
    return {};
  }
};

}  // namespace

Result<> write(Database& db, const Changes& changes) {
  for (const auto& submission : changes.submissions) INSPAN_CHECK(insert(db, *submission));
  for (const auto& [id, state] : changes.runs) {
    INSPAN_CHECK(
        db.run("INSERT INTO run_states VALUES (?, ?, ?) ON CONFLICT (run) DO UPDATE SET state = excluded.state, status "
               "= excluded.status",
               {id, json::encode(state), std::string(name_of(state.status))}));
    if (is_final(state.status)) INSPAN_CHECK(mark_finished(db, id, state.status));
  }
  for (const Attempt& attempt : changes.attempts) {
    INSPAN_CHECK(
        db.run("INSERT INTO attempts VALUES (?1, ?2, ?3, ?4,"
               " CASE WHEN ?5 IS NOT NULL THEN (SELECT coalesce(max(ending), 0) + 1 FROM attempts WHERE ending IS NOT "
               "NULL) END,"
               " ?5) ON CONFLICT (run, job, number) DO UPDATE SET record = ?4,"
               " ending = coalesce(attempts.ending, excluded.ending), ended_at = coalesce(attempts.ended_at, ?5)",
               {attempt.key.run, attempt.key.job, attempt.key.number, json::encode(attempt),
                attempt.live() ? std::nullopt : std::optional(changes.at)}));
  }
  for (const std::string& name : changes.removed_nodes)
    INSPAN_CHECK(db.run("DELETE FROM nodes WHERE name = ?", {name}));
  for (const Node& node : changes.nodes) {
    INSPAN_CHECK(db.run("INSERT INTO nodes VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = excluded.record",
                        {node.name, json::encode(node)}));
  }
  for (const ProjectRecord& project : changes.projects) {
    INSPAN_CHECK(db.run("INSERT INTO terms VALUES (?, ?) ON CONFLICT (project) DO UPDATE SET record = excluded.record",
                        {project.terms.name, json::encode(project)}));
  }
  for (const RecentUse& use : changes.uses) {
    INSPAN_CHECK(
        db.run("INSERT INTO recent_use VALUES (?, ?, ?, ?) ON CONFLICT (project, user_name, guaranteed) DO UPDATE SET "
               "record = excluded.record",
               {use.project, use.user, use.guaranteed ? 1 : 0, json::encode(use)}));
  }
  INSPAN_CHECK(
      update(db, changes.fleets,
             "INSERT INTO cloud_fleets VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = excluded.record",
             "DELETE FROM cloud_fleets WHERE name = ?"));
  INSPAN_CHECK(update(db, changes.instances,
                      "INSERT INTO rentals VALUES (?, ?) ON CONFLICT (id) DO UPDATE SET record = excluded.record",
                      "DELETE FROM rentals WHERE id = ?"));
  INSPAN_CHECK(update(db, changes.volumes,
                      "INSERT INTO volumes VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET record = excluded.record",
                      "DELETE FROM volumes WHERE key = ?"));
  for (const std::string& node : changes.revoked_nodes)
    INSPAN_CHECK(db.run("DELETE FROM tokens WHERE of_node = 1 AND subject = ?", {node}));
  for (const auto& [request, run] : changes.update_keys) INSPAN_CHECK(add_update_key(db, request, run, changes.at));
  for (const Event& event : changes.events) INSPAN_CHECK(add_event(db, event));
  return write_price_intervals(db, changes);
}

Result<StoredState> load_snapshot(Database& db) {
  INSPAN_TRY(last, last_run(db));
  INSPAN_TRY(used, db.run_id("SELECT run FROM used_ids"));
  INSPAN_TRY(count, db.number("SELECT count(*) FROM live_runs"));
  StoredState snapshot{std::max(last, used.value_or(RunId())).next()};
  snapshot.live_runs.reserve(count.value_or(0));
  INSPAN_CHECK(db.each("SELECT run, sealed FROM live_runs ORDER BY run", {}, [&](const Row& row) {
    return require_found(db, row.run(0), read_run(db, row.run(0), row.text(1))).map([&](Run&& run) {
      snapshot.live_runs.push_back(std::move(run));
    });
  }));
  INSPAN_CHECK(read_records(db, "SELECT record FROM nodes", snapshot.nodes));
  INSPAN_CHECK(read_records(db, "SELECT record FROM terms", snapshot.projects));
  INSPAN_CHECK(read_records(db, "SELECT record FROM recent_use", snapshot.uses));
  INSPAN_CHECK(read_records(db, "SELECT record FROM cloud_fleets", snapshot.fleets));
  INSPAN_CHECK(read_records(db, "SELECT record FROM rentals", snapshot.instances));
  INSPAN_CHECK(read_records(db, "SELECT record FROM volumes", snapshot.volumes));
  return snapshot;
}

Result<Run> load_run(Database& db, RunId id) {
  return require_found(db, id, read_run(db, id));
}

Result<Run> load_run(Database& db, const std::shared_ptr<const Submission>& known) {
  INSPAN_TRY(jobs, latest_attempts(db, known->id));
  const auto run_in = [&](const Row& row) {
    return row.record<RunState>(0).map([&](RunState state) { return Run{known, std::move(state), std::move(jobs)}; });
  };
  return require_found(db, known->id,
                       db.all("SELECT state FROM run_states WHERE run = ?", {known->id}, run_in).map(first_of<Run>));
}

Result<Run> find_run(Database& db, const std::string& project, const std::string& name_or_id) {
  const bool is_id = !name_or_id.empty() && name_or_id.find_first_not_of("0123456789") == std::string::npos;
  std::int64_t number = 0;
  std::from_chars(name_or_id.data(), name_or_id.data() + name_or_id.size(), number);
  INSPAN_TRY(id, is_id ? db.run_id("SELECT id FROM runs WHERE project = ? AND id = ?", {project, number})
                       : db.run_id("SELECT max(id) FROM runs WHERE project = ? AND name = ?", {project, name_or_id}));
  if (!id) return no_such_run(db, project, name_or_id);
  return load_run(db, *id);
}

Result<std::optional<RunId>> find_by_idempotency_key(Database& db, const Submission& submission) {
  if (submission.idempotency_key.empty()) return std::nullopt;
  return db.run_id(
      "SELECT id FROM runs WHERE project = ?1 AND user_name = ?2 AND idempotency_key = ?3"
      " UNION ALL SELECT run FROM update_keys WHERE project = ?1 AND user_name = ?2 AND idempotency_key = ?3",
      {submission.project, submission.user, submission.idempotency_key});
}

Result<PreviousDevAttempts> previous_dev_attempts(Database& db, const Submission& submission) {
  PreviousDevAttempts earlier;
  INSPAN_CHECK(db.each(
      "SELECT record, spec FROM runs CROSS JOIN attempts WHERE run = id AND project = ? AND name = ? AND user_name = ?"
      " AND is_dev = 1 AND ending IS NOT NULL ORDER BY id DESC, number DESC",
      {submission.project, submission.name, submission.user}, [&](const Row& row) -> Result<> {
        if (earlier.saved) return {};
        INSPAN_TRY(attempt, attempt_in(row));
        INSPAN_TRY(spec, row.record<RunSpec>(1));
        if (!attempt.progress.started_at || spec.keeps_folder() != submission.spec.keeps_folder()) return {};
        if (!earlier.last) earlier.last = attempt;
        if (attempt.progress.ending->outputs) earlier.saved = attempt;
        return {};
      }));
  return earlier;
}

Result<bool> has_had_runs(Database& db, const std::string& user) {
  return db
      .number("SELECT 1 FROM past_users WHERE name = ?1 UNION ALL SELECT 1 FROM runs WHERE user_name = ?1 LIMIT 1",
              {user})
      .map([](const auto& row) { return row.has_value(); });
}

Result<std::vector<RunId>> list_run_ids(Database& db, const RunQuery& page) {
  RunPage found{db, page};
  if (page.since) {
    INSPAN_TRY(first, first_run_since(db, *page.since));
    if (!first) return std::vector<RunId>();
    found.least = *first;
  }
  for (const std::string& project : page.projects) INSPAN_CHECK(found.add_runs_of(project));
  return std::vector(found.ids.rbegin(), found.ids.rend());
}

Result<std::vector<Run>> list_runs(Database& db, const RunQuery& page) {
  INSPAN_TRY(ids, list_run_ids(db, page));
  std::vector<Run> runs;
  for (const RunId id : ids) INSPAN_CHECK(load_run(db, id).map([&](Run run) { runs.push_back(std::move(run)); }));
  return runs;
}

Result<std::vector<RunId>> live_run_ids(Database& db) {
  return db.run_ids(
      "SELECT run FROM live_runs AS live WHERE EXISTS (SELECT 1 FROM attempts WHERE run = live.run AND ending IS NULL) "
      "ORDER BY run");
}

Result<std::vector<EndedAttempt>> ended_attempts_after(Database& db, std::int64_t ending, int max_count) {
  return db.all("SELECT record, ending, ended_at FROM attempts WHERE ending > ? ORDER BY ending LIMIT ?",
                {ending, max_count}, [](const Row& row) {
                  return attempt_in(row).map(
                      [&](Attempt attempt) { return EndedAttempt{std::move(attempt), row.number(1), row.time(2)}; });
                });
}

Result<std::int64_t> last_ending(Database& db) {
  return db.number("SELECT max(ending) FROM attempts WHERE ending IS NOT NULL").map([](const auto& last) {
    return last.value_or(0);
  });
}

Result<std::vector<Run>> runs_after(Database& db, RunId after, int max_count) {
  return db.all("SELECT id FROM runs WHERE id > ? ORDER BY id LIMIT ?", {after, max_count},
                [&](const Row& row) { return load_run(db, row.run(0)); });
}

Result<std::optional<Attempt>> find_attempt(Database& db, const AttemptKey& key) {
  return db
      .all("SELECT record FROM attempts WHERE run = ? AND job = ? AND number = ?", {key.run, key.job, key.number},
           attempt_in)
      .map(first_of<Attempt>);
}

Result<int> count_jobs(Database& db, RunId run, int attempt) {
  return db.number("SELECT count(*) FROM attempts WHERE run = ? AND number = ?", {run, attempt})
      .map([](const auto& count) { return static_cast<int>(count.value_or(0)); });
}

Result<std::vector<Attempt>> last_attempts(Database& db, RunId run, int max_count) {
  INSPAN_TRY(attempts, db.all("SELECT record FROM attempts WHERE run = ? ORDER BY number DESC, job DESC LIMIT ?",
                              {run, max_count}, attempt_in));
  std::ranges::reverse(attempts);
  return std::move(attempts);
}

}  // namespace inspan::store
