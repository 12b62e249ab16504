// A series over time in one row of characters.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/types/quantity.h"

namespace inspan::cli {

struct Point {
  Time end;
  Duration span{};
  std::optional<double> value;
};

// `width` characters from `from` to `to`. Each shows the highest value in its time as a part of `full`, and is blank
// where nothing was measured.
std::string sparkline(const std::vector<Point>& points, Time from, Time to, double full, int width);

}  // namespace inspan::cli
