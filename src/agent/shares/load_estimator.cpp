#include "agent/shares/load_estimator.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace inspan::shares {
namespace {

constexpr double kDecaySeconds = 0.100;
constexpr double kMinMeasuredSeconds = 0.025;  // This is a hundred of the library's polls.
constexpr double kGuessedDemand = 0.5;

// Two reports in a row that are this far from the demand, on the same side, mean that the process has changed.
constexpr double kSurprisingDifference = 0.35;
constexpr int kMinSurpriseSpanUs = 5000;

double busy_fraction(const share::Usage& usage) {
  return std::min(usage.busy_percent / 100.0, 1.0);
}

}  // namespace

void LoadEstimator::Sums::add(const share::Usage& usage) {
  const double span = usage.span_us * 1e-6;
  const double kept = kDecaySeconds / (kDecaySeconds + span);
  *this = {seconds * kept + span, busy_seconds * kept + span * busy_fraction(usage), launches * kept + usage.launches};
}

void LoadEstimator::add(const share::Usage& usage) {
  if (usage.gate == share::Gate::counted) return beside_.add(usage);
  // Probes are rare, so an average would take minutes to forget. After two surprises in a row it is started afresh.
  if (usage.gate == share::Gate::probe && usage.span_us >= kMinSurpriseSpanUs && is_measured()) {
    const double difference = busy_fraction(usage) - demand();
    const int surprise =
        std::abs(difference) < kSurprisingDifference ? 0 : static_cast<int>(std::copysign(1, difference));
    if (std::exchange(surprise_, surprise) == surprise && surprise != 0) alone_ = {}, surprise_ = 0;
  }
  alone_.add(usage);
}

bool LoadEstimator::is_measured() const {
  return alone_.seconds >= kMinMeasuredSeconds;
}

double LoadEstimator::demand() const {
  return alone_.seconds > kMinMeasuredSeconds / 5 ? alone_.busy_seconds / alone_.seconds : kGuessedDemand;
}

double LoadEstimator::speed() const {
  if (!is_measured() || beside_.seconds < kMinMeasuredSeconds) return 1;
  // A launch a second is added to both rates, so that a process which launches nothing has a speed of 1.
  return (beside_.launches / beside_.seconds + 1) / (alone_.launches / alone_.seconds + 1);
}

}  // namespace inspan::shares
