// One entry of the cluster's audit log.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/types/describe.h"
#include "base/types/quantity.h"
#include "core/model/run_id.h"

namespace inspan {

struct Event {
  std::int64_t id = 0;  // The store assigns ids, in ascending order.
  Time time;
  std::string kind;                  // A name such as run.started or node.silent.
  std::optional<std::string> actor;  // The user who caused the event. Absent for what inspan did by itself.
  std::optional<std::string> project;
  std::optional<std::string> run;
  std::optional<RunId> run_id;
  std::optional<std::string> node;
  std::string message;
};
INSPAN_FIELDS(Event, id, time, kind, actor, project, run, run_id, node, message)

}  // namespace inspan
