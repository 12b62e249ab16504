// Fetches the runs that match the filters of `ps` and `stop --all`.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "client/client.h"

namespace inspan::cli {

// Parses the value of --status, in any letter case.
Result<std::optional<Status>> parse_status_flag(const std::optional<std::string>& typed);

// Fetches pages until it has `max_count` runs, or all that match. The filter's status is the one that a run is shown
// with.
Result<std::vector<api::RunView>> fetch_runs(client::Client& client, api::ListParams filter, std::size_t max_count,
                                             const client::RequestOptions& request_options = {});

}  // namespace inspan::cli
