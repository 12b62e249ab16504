// The format of times in JSON: RFC 3339 in UTC, with milliseconds.
#pragma once

#include <optional>
#include <string>

#include "base/types/quantity.h"

namespace inspan::json {

std::string format_time(Time time);
std::optional<Time> parse_time(const std::string& text);

}  // namespace inspan::json
