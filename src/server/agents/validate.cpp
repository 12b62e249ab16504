#include "server/agents/validate.h"

#include <algorithm>

#include "base/types/wall_clock.h"
#include "protocol/api/bounds.h"
#include "server/agents/gpu_activity.h"

namespace inspan::server {
namespace {

constexpr std::int64_t kMaxLogPosition = std::int64_t{1} << 52;
constexpr Bytes kMaxSegmentBytes = kMegabyte * 32;

bool is_possible(const api::LogPieceHeader& piece) {
  return 0 <= piece.segment && piece.segment <= kMaxLogPosition && piece.segment <= piece.position &&
         piece.position <= piece.segment + kMaxSegmentBytes.value;
}

// Moves back the samples that are dated far in the future. Such a sample would stay the latest, and hide those that
// follow once the node's clock is corrected.
void shift_future_samples(std::vector<Sample>& samples, Time now) {
  if (samples.empty()) return;
  const Duration ahead = std::ranges::max(samples, {}, &Sample::time).time - now;
  if (ahead < WallClock::kMinJump) return;
  for (Sample& sample : samples) {
    if (sample.time > now) sample.time = std::max(sample.time - ahead, Time());
  }
}

}  // namespace

Result<> validate_message(api::FromAgent& message, Time now) {
  const auto require = [](bool good, std::string_view what) {
    return good ? Result<>() : fail(ErrorKind::invalid, "{} makes no sense", what);
  };
  INSPAN_CHECK(require(api::count_parts(message) == 1, "a message"));
  INSPAN_CHECK(require(!message.hello || api::is_valid_hardware(message.hello->hardware), "its hello"));
  const bool has_hardware = message.report && message.report->hardware;
  INSPAN_CHECK(require(!has_hardware || api::is_valid_hardware(*message.report->hardware), "a report"));
  INSPAN_CHECK(require(!message.log || is_possible(*message.log), "a piece of a log"));
  drop_impossible_activity(message);
  api::clamp_to_bounds(message);
  if (message.samples) {
    for (api::SampleBatch& batch : *message.samples) shift_future_samples(batch.samples, now);
  }
  return {};
}

}  // namespace inspan::server
