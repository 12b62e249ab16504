#include "term/sparkline.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace inspan::term {

std::string sparkline(const std::vector<Point>& points, Time from, Time to, double full, int width) {
  constexpr std::array kBars{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::int64_t length = std::max<std::int64_t>(1, (to - from).count());
  const auto column_of = [&](Time time) {
    return std::clamp<std::int64_t>((time - from).count() * width / length, 0, width - 1);
  };
  std::vector<int> heights(width);
  for (const Point& point : points) {
    if (!point.value) continue;
    const int height = 1 + static_cast<int>(std::lround(std::clamp(full > 0 ? *point.value / full : 0, 0.0, 1.0) * 7));
    const std::int64_t last = column_of(point.end);
    for (std::int64_t column = std::min(column_of(point.end - point.span), last); column <= last; ++column) {
      heights[column] = std::max(heights[column], height);
    }
  }
  std::string line;
  for (const int height : heights) line += kBars.at(height);
  return line;
}

}  // namespace inspan::term
