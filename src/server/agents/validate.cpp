#include "server/agents/validate.h"

#include <algorithm>

#include "base/types/wall_clock.h"
#include "protocol/api/bounds.h"
#include "server/agents/gpu_activity.h"

namespace inspan::server {
namespace {

constexpr std::int64_t kLongestLog = std::int64_t{1} << 52;
constexpr Bytes kLongestSegment = kMegabyte * 32;

bool is_possible(const api::LogPiece& piece) {
  return 0 <= piece.segment && piece.segment <= kLongestLog && piece.segment <= piece.position &&
         piece.position <= piece.segment + kLongestSegment.value;
}

// Moves back the samples that are dated far in the future. Such a sample would stay the latest, and hide those that
// follow once the node's clock is corrected.
void bring_back(std::vector<Sample>& samples, Time now) {
  if (samples.empty()) return;
  const Duration ahead = std::ranges::max(samples, {}, &Sample::time).time - now;
  if (ahead < WallClock::kSmallestJump) return;
  for (Sample& sample : samples) {
    if (sample.time > now) sample.time = std::max(sample.time - ahead, Time());
  }
}

}  // namespace

Result<> make_plausible(api::FromAgent& message, Time now) {
  const auto require = [](bool good, std::string_view what) {
    return good ? Result<>() : fail(ErrorKind::invalid, "{} makes no sense", what);
  };
  INSPAN_CHECK(require(api::count_parts(message) == 1, "a message"));
  INSPAN_CHECK(require(!message.hello || api::can_exist(message.hello->hardware), "its hello"));
  const bool has_hardware = message.report && message.report->hardware;
  INSPAN_CHECK(require(!has_hardware || api::can_exist(*message.report->hardware), "a report"));
  INSPAN_CHECK(require(!message.log || is_possible(*message.log), "a piece of a log"));
  drop_impossible_activity(message);
  api::fit_to_bounds(message);
  if (message.samples) {
    for (api::SampleBatch& batch : *message.samples) bring_back(batch.samples, now);
  }
  return {};
}

}  // namespace inspan::server
