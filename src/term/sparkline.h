// Sparklines, which draw a time series in one row of characters.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/quantity.h"

namespace inspan::term {

struct Point {
  Time end;
  Duration span{};
  std::optional<double> value;
};

// Returns `width` characters for the time between `from` and `to`. Each shows the highest value in its time as a
// fraction of `full`, and is blank where nothing was measured.
std::string sparkline(const std::vector<Point>& points, Time from, Time to, double full, int width);

}  // namespace inspan::term
