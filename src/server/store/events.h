// Reads and writes the event log in the state database, and each webhook's position in it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "core/model/event.h"
#include "server/store/database.h"

namespace inspan::store {

Result<> add_event(Database& db, const Event& event);

// A query for the events of one run, or for those of a project and of the cluster as a whole.
struct EventQuery {
  std::string project;
  std::optional<RunId> run;
  std::optional<Time> since;
  std::optional<std::int64_t> after;  // Selects the first `limit` events past this id, instead of the last `limit`.
  int limit = 0;
  bool for_admin = false;  // Adds the events about users and tokens.
};

// Returns the events of every project that follow an id, oldest first.
Result<std::vector<Event>> events_after(Database& db, std::int64_t id, int max_count);

// Returns the id of the last event that was sent to a webhook. A new webhook starts at the latest event.
Result<std::int64_t> open_webhook(Database& db, const std::string& hash);
Result<> advance_webhook(Database& db, const std::string& hash, std::int64_t event);

// Returns the matching events, oldest first.
Result<std::vector<Event>> list_events(Database& db, const EventQuery& page);

}  // namespace inspan::store
