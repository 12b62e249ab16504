// Formats a period's usage as a table or as CSV.
#pragma once

#include <string>

#include "protocol/api/ledger.h"

namespace inspan::cli {

std::string period_text(const api::UsageReport& report);
std::string period_csv(const api::UsageReport& report);
std::string waste_text(const api::UsageReport& report);
std::string waste_csv(const api::UsageReport& report);

// Lists each part of the capacity that is not zero, as in "5 granted (3 used, 2 unused), 3 free".
std::string parts_text(const Capacity& capacity);

}  // namespace inspan::cli
