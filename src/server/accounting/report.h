// Builds usage reports from the ledger.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/api/ledger.h"
#include "server/store/database.h"

namespace inspan::accounting {

// Builds a report on the given projects, or on all if `projects` is absent. `params.until` must be set.
Result<api::UsageReport> report(store::Database& ledger, const api::LedgerParams& params,
                                const std::optional<std::vector<std::string>>& projects);

}  // namespace inspan::accounting
