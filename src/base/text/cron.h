// Five-field cron expressions, in UTC.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/types/quantity.h"
#include "base/types/result.h"

namespace inspan {

// Says what is wrong and how to fix it. One that can never fire is wrong.
Result<> check_cron(std::string_view expression);

// The first whole minute after `after` at which any of them fires. One that is wrong never does.
std::optional<Time> next_firing(const std::vector<std::string>& expressions, Time after);

}  // namespace inspan
