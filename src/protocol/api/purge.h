// The route that deletes a finished run's logs, files and working folders.
#pragma once

#include <optional>
#include <string>

#include "protocol/api/routes.h"

namespace inspan::api {

struct PurgeRequest {
  RunId after;  // The `next` of the previous answer.
};
INSPAN_FIELDS(PurgeRequest, after)

struct PurgeResult {
  std::string name;
  RunId id;
  int elements = 0;           // How many of the run's child runs were purged with it.
  Bytes freed_bytes;          // The space that was freed on the server.
  std::optional<RunId> next;  // Set if the run has more child runs. Ask again, with this as `after`.
};
INSPAN_FIELDS(PurgeResult, name, id, elements, freed_bytes, next)

inline constexpr Route<RunParams, PurgeRequest, PurgeResult> kPurge{
    {"POST", "/api/v1/runs/{run}/purge", "purgeRun", Access::member,
     "Deletes the logs, uploads, outputs and working folders of a finished run, and of up to 500 runs that it made"}};

}  // namespace inspan::api
