// Events in the state database.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "core/model/event.h"
#include "server/store/database.h"

namespace inspan::store {

Result<> add_event(Database& db, const Event& event);

// The events of one run, or of a project and of the cluster as a whole.
struct EventPage {
  std::string project;
  std::optional<RunId> run;
  std::optional<Time> since;
  std::optional<std::int64_t> after;  // the first `limit` past this id; otherwise the last `limit`
  int limit = 0;
  bool for_admin = false;  // adds what happened to users and tokens
};

// Of every project, oldest first.
Result<std::vector<Event>> events_after(Database& db, std::int64_t id, int most);

// The last event that a webhook has been told of. One that is new starts from now.
Result<std::int64_t> open_webhook(Database& db, const std::string& hash);
Result<> advance_webhook(Database& db, const std::string& hash, std::int64_t event);

// Oldest first.
Result<std::vector<Event>> list_events(Database& db, const EventPage& page);

}  // namespace inspan::store
