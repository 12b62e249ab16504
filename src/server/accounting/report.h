// Answers questions from the ledger.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "protocol/api/ledger.h"
#include "server/store/database.h"

namespace inspan::accounting {

// `question.until` is given. Without `projects` it is about all.
Result<api::UsageReport> report(store::Database& ledger, const api::LedgerParams& question,
                                const std::optional<std::vector<std::string>>& projects);

}  // namespace inspan::accounting
