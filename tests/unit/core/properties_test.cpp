// What must hold of thinning for any input.
#include <algorithm>
#include <cmath>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/model/sample.h"

namespace inspan::testing {
namespace {

int between(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

RC_GTEST_PROP(Property, ThinningTwiceKeepsThePeakAndTheWeightedMean, ()) {
  std::vector<Sample> samples;
  Time time;
  std::int64_t peak = 0;
  double area = 0;
  for (int left = between(1, 40); left > 0; --left) {
    const Duration span{between(1, 3000)};
    const int value = between(0, 1'000'000);
    time += span;
    samples.push_back({.time = time, .span = span, .memory = constant_over(value, span)});
    peak = std::max<std::int64_t>(peak, value);
    area += static_cast<double>(value) * static_cast<double>(span.count());
  }
  const auto whole = resample(resample(samples, Duration{between(1, 20'000)}), std::chrono::hours(1));
  RC_ASSERT(whole.size() == 1U);
  RC_ASSERT(whole[0].memory->peak == peak);
  RC_ASSERT(std::abs(whole[0].memory->mean - area / static_cast<double>(time.time_since_epoch().count())) < 1e-3);
}

}  // namespace
}  // namespace inspan::testing
