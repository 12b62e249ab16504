// A line of the cluster's history.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/types/describe.h"
#include "base/types/quantity.h"

namespace inspan {

struct Event {
  std::int64_t id = 0;  // given by the store, in order
  Time time;
  std::string kind;                  // such as run.started or node.silent
  std::optional<std::string> actor;  // the user who did it; absent for what inspan did itself
  std::optional<std::string> project;
  std::optional<std::string> run;
  std::optional<std::int64_t> run_id;
  std::optional<std::string> node;
  std::string message;
};
INSPAN_FIELDS(Event, id, time, kind, actor, project, run, run_id, node, message)

}  // namespace inspan
