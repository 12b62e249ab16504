// The figures of GPU activity on their way from an agent to a scrape.
#include <gmock/gmock.h>

#include "base/json/codec.h"
#include "protocol/metrics/gpus.h"
#include "server/agents/gpu_activity.h"

namespace inspan {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

TEST(Activity, ThatIsAbsentTakesNoRoomInAMessage) {
  api::FromAgent message{.gauges = {{GpuGauges{.uuid = "GPU-1", .tenants = {AttemptGauges()}}}}};
  EXPECT_THAT(json::encode(message), Not(HasSubstr("activity")));
  message.gauges->at(0).activity.throttle = Throttle::none;
  EXPECT_EQ(json::decode<api::FromAgent>(json::encode(message))->gauges->at(0).activity.throttle, Throttle::none);
}

TEST(Activity, ThatNoGpuCouldGiveIsDroppedFromSamplesAndTheRestIsKept) {
  const GpuSample sound{.utilization = constant_over(90, 1s), .tensor = constant_over(100, 1s)};
  GpuSample given = sound;
  given.sm = constant_over(101, 1s);
  given.memory_bandwidth = constant_over(-1, 1s);
  given.power = constant_over(4'294'967'295, 1s);
  given.throttled = Measurement{1e300, 100, 1s};
  const Sample sample{.span = 1s, .gpus = {given}};
  const std::vector<AttemptReport> ended{{.progress = {.ending = ExitStatus{.used = sample}}}};
  api::FromAgent batch{.samples = {{api::SampleBatch{.samples = {sample}}}}};
  api::FromAgent report{.report = Report{.attempts = ended}};
  api::FromAgent hello{.hello = Hello{.attempts = ended}};
  for (api::FromAgent* message : {&batch, &report, &hello}) server::drop_impossible_activity(*message);
  EXPECT_EQ(batch.samples->at(0).samples.at(0).gpus.at(0), sound);
  EXPECT_EQ(report.report->attempts.at(0).progress.ending->used->gpus.at(0), sound);
  EXPECT_EQ(hello.hello->attempts.at(0).progress.ending->used->gpus.at(0), sound);
}

TEST(Activity, ThatNoGpuCouldGiveIsLeftOutOfAScrape) {
  const GpuActivity activity{.sm_percent = 3, .tensor_percent = 4000, .power_milliwatts = -5};
  api::FromAgent message{.gauges = {{GpuGauges{.uuid = "GPU-1",
                                               .tenants = {{.activity = activity}},
                                               .activity = activity,
                                               .temperature_celsius = 65535,
                                               .energy_millijoules = -1}}}};
  server::drop_impossible_activity(message);
  metrics::Page page;
  metrics::add_usage(page, {"a", {Gpu{.uuid = "GPU-1"}}, {metrics::Tenant{.devices = {{.uuid = "GPU-1"}}}}},
                     *message.gauges);
  EXPECT_THAT(page.text(), testing::ContainsRegex("\ninspan_gpu_sm_active_ratio[^ ]* 0.03\n"));
  EXPECT_THAT(page.text(), testing::ContainsRegex("\ninspan_job_gpu_sm_active_ratio[^ ]* 0.03\n"));
  for (const char* absent : {"tensor", "bandwidth", "watts", "celsius", "joules", "throttle"})
    EXPECT_THAT(page.text(), Not(HasSubstr(absent)));
}

}  // namespace
}  // namespace inspan
