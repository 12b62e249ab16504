#include "server/agents/gpu_activity.h"

#include <limits>

namespace inspan::server {
namespace {

constexpr std::int64_t kMaxMilliwatts = 20'000'000;
constexpr std::int64_t kMinCelsius = -100;
constexpr std::int64_t kMaxCelsius = 250;

template <class Number>
void keep_within(std::optional<Number>& figure, std::int64_t least, std::int64_t most) {
  if (figure && (*figure < least || *figure > most)) figure.reset();
}

void keep_up_to(std::optional<Measurement>& level, std::int64_t most) {
  // Rounding can leave a mean just above its peak.
  const bool is_possible = level && level->peak >= 0 && level->peak <= most && level->mean >= 0 &&
                           level->mean < static_cast<double>(most + 1);
  if (!is_possible) level.reset();
}

void drop_from(Sample& sample) {
  for (GpuSample& gpu : sample.gpus) {
    for (std::optional<Measurement>* percent : {&gpu.sm, &gpu.tensor, &gpu.memory_bandwidth, &gpu.throttled})
      keep_up_to(*percent, 100);
    keep_up_to(gpu.power, kMaxMilliwatts);
  }
}

void drop_from(api::SampleBatch& batch) {
  for (Sample& sample : batch.samples) drop_from(sample);
}

void drop_from(AttemptReport& report) {
  std::optional<ExitStatus>& ending = report.progress.ending;
  if (ending && ending->used) drop_from(*ending->used);
}

void drop_from(GpuActivity& activity) {
  for (std::optional<int>* percent :
       {&activity.sm_percent, &activity.tensor_percent, &activity.memory_bandwidth_percent})
    keep_within(*percent, 0, 100);
  keep_within(activity.power_milliwatts, 0, kMaxMilliwatts);
}

void drop_from(GpuGauges& gauges) {
  drop_from(gauges.activity);
  for (AttemptGauges& tenant : gauges.tenants) drop_from(tenant.activity);
  keep_within(gauges.temperature_celsius, kMinCelsius, kMaxCelsius);
  keep_within(gauges.energy_millijoules, 0, std::numeric_limits<std::int64_t>::max());
}

template <class Item>
void drop_from(std::vector<Item>& items) {
  for (Item& item : items) drop_from(item);
}

}  // namespace

void drop_impossible_activity(api::FromAgent& message) {
  if (message.hello) drop_from(message.hello->attempts);
  if (message.report) drop_from(message.report->attempts);
  if (message.samples) drop_from(*message.samples);
  if (message.gauges) drop_from(*message.gauges);
}

}  // namespace inspan::server
