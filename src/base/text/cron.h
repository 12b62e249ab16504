// Parses and evaluates five-field cron expressions, in UTC.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan {

// Validates an expression. The error says what is wrong and how to fix it. An expression that can never fire is
// invalid.
Result<> check_cron(std::string_view expression);

// Returns the first whole minute after `after` at which any of the expressions fires. An invalid expression never
// fires.
std::optional<Time> next_firing(const std::vector<std::string>& expressions, Time after);

}  // namespace inspan
