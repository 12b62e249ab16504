#include "server/store/events.h"

#include <algorithm>
#include <iterator>

#include "base/text/masking.h"

#define EVENTS_WHERE "SELECT id, time, kind, actor, project, run_name, run, node, message FROM events WHERE "
#define OF_RUN "run = ?1 AND time >= ?2 AND id > ?3 AND (?5 = 1 OR project IS NOT NULL)"
#define OF_PROJECT "project = ?1 AND time >= ?2 AND id > ?3"
// BETWEEN forces the project's index. With `project = ?1`, PostgreSQL may choose to walk back through all events by id.
#define ALL_OF_PROJECT "project BETWEEN ?1 AND ?1 AND time >= ?2 AND id > ?3"
#define OF_CLUSTER "project IS NULL AND (?1 = 1 OR node IS NOT NULL) AND time >= ?2 AND id > ?3"

namespace inspan::store {
namespace {

Result<Event> event_in(const Row& row) {
  const std::optional<std::string> run = row.maybe_text(5);
  return Event{row.number(0),
               row.time(1),
               row.text(2),
               row.maybe_text(3),
               row.maybe_text(4),
               run,
               run ? std::optional(row.run(6)) : std::nullopt,
               row.maybe_text(7),
               row.text(8)};
}

Result<std::vector<Event>> events_of_run(Database& db, const EventQuery& page) {
  return db.all(
      page.after ? EVENTS_WHERE OF_RUN " ORDER BY id LIMIT ?4" : EVENTS_WHERE OF_RUN " ORDER BY id DESC LIMIT ?4",
      {*page.run, page.since.value_or(Time()), page.after.value_or(0), page.limit, page.for_admin ? 1 : 0}, event_in);
}

// Returns a full page of the project's own events, and another of the cluster's. Each comes from an index of its own.
Result<std::vector<Event>> events_of_project(Database& db, const EventQuery& page) {
  const Time since = page.since.value_or(Time());
  const auto read = [&](const char* first, const char* last, Value whose) {
    return db.all(page.after ? first : last, {whose, page.after ? since : Time(), page.after.value_or(0), page.limit},
                  event_in);
  };
  INSPAN_TRY(events, read(EVENTS_WHERE OF_PROJECT " ORDER BY id LIMIT ?4",
                          EVENTS_WHERE ALL_OF_PROJECT " ORDER BY project DESC, id DESC LIMIT ?4", page.project));
  INSPAN_TRY(shared, read(EVENTS_WHERE OF_CLUSTER " ORDER BY id LIMIT ?4",
                          EVENTS_WHERE OF_CLUSTER " ORDER BY id DESC LIMIT ?4", page.for_admin ? 1 : 0));
  std::ranges::move(shared, std::back_inserter(events));
  // The query for the latest page does not filter by time, since it would then scan all older events to fill the page.
  std::erase_if(events, [since](const Event& event) { return event.time < since; });
  return std::move(events);
}

}  // namespace

Result<std::vector<Event>> events_after(Database& db, std::int64_t id, int max_count) {
  return db.all(EVENTS_WHERE "id > ? ORDER BY id LIMIT ?", {id, max_count}, event_in);
}

Result<std::int64_t> open_webhook(Database& db, const std::string& hash) {
  INSPAN_CHECK(db.run(
      "INSERT INTO webhooks VALUES (?, (SELECT coalesce(max(id), 0) FROM events)) ON CONFLICT DO NOTHING", {hash}));
  return db.number("SELECT event FROM webhooks WHERE hash = ?", {hash}).map([](const auto& event) { return *event; });
}

Result<> advance_webhook(Database& db, const std::string& hash, std::int64_t event) {
  return db.run("UPDATE webhooks SET event = ? WHERE hash = ?", {event, hash});
}

Result<> add_event(Database& db, const Event& event) {
  return db.run("INSERT INTO events VALUES ((SELECT coalesce(max(id), 0) + 1 FROM events), ?, ?, ?, ?, ?, ?, ?, ?)",
                {event.time, event.kind, event.actor, event.project, event.run_id, event.run, event.node,
                 without_tokens(event.message)});
}

Result<std::vector<Event>> list_events(Database& db, const EventQuery& page) {
  INSPAN_TRY(events, page.run ? events_of_run(db, page) : events_of_project(db, page));
  std::ranges::sort(events, {}, &Event::id);
  if (const std::ptrdiff_t extra = std::ssize(events) - page.limit; extra > 0) {
    const auto first_extra = page.after ? events.end() - extra : events.begin();
    events.erase(first_extra, first_extra + extra);
  }
  return std::move(events);
}

}  // namespace inspan::store
