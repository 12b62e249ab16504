// A project's rule of 60 minutes, on a clock of the test's own.
#include "core/control/runs/idle_detector.h"

#include "unit/renting/world.h"

namespace inspan::testing {
namespace {

using Kind = control::IdleFinding::Kind;
using Findings = std::vector<std::pair<int, Kind>>;  // by minute

// `busy` gives each minute's percentage, or nothing for a sample that is missing.
Findings findings_in(int minutes, const std::function<std::optional<int>(int)>& busy, int present_until = -1,
                     const RunSpec& spec = gpus(1)) {
  World world;
  world.add_own_node("a", machine(8, gigabytes(32), 1));
  EXPECT_TRUE(control::on_projects(world.state, {{.name = "main", .idle_gpus = IdleRule{.stop_after = 60min}}}, "root",
                                   world.now));
  const RunId run = world.submit(spec, 100h);
  world.pass(1s);
  control::IdleDetector detector =
      control::IdleDetector::for_run(world.state, world.state.runs.at(run), world.now).value();
  Findings findings;
  for (int minute = 1; minute <= minutes && (findings.empty() || findings.back().second != Kind::stop); ++minute) {
    const Time now = world.now + 1min * minute;
    if (const auto percent = busy(minute))
      detector.on_sample(0, {.time = now, .span = 1min, .gpus = {{0, constant_over(*percent, 1min)}}});
    if (minute <= present_until) detector.on_presence(now);
    if (const auto finding = detector.evaluate(now)) findings.emplace_back(minute, finding->kind);
  }
  return findings;
}

TEST(IdleDetector, AnUntouchedRunIsWarnedAndThenStopped) {
  EXPECT_EQ(findings_in(200, [](int /*unused*/) { return 4; }), (Findings{{45, Kind::warn}, {60, Kind::stop}}));
}

TEST(IdleDetector, WorkOrAVisitStartsTheCountAgain) {
  EXPECT_EQ(findings_in(200, [](int minute) { return minute == 50 ? 5 : 0; }),
            (Findings{{45, Kind::warn}, {50, Kind::clear}, {95, Kind::warn}, {110, Kind::stop}}));
  EXPECT_EQ(findings_in(200, [](int /*unused*/) { return 0; }, 100), (Findings{{145, Kind::warn}, {160, Kind::stop}}));
}

TEST(IdleDetector, AShareIsJudgedByItsOwnPartOfTheGpu) {
  RunSpec spec{.resources = {.gpu = GpuRequest{.count = {1, 1}, .share = Share{.compute = MilliGpus{200}}}}};
  spec.utilization_policy = UtilizationPolicy{30, 10min};
  EXPECT_EQ(findings_in(200, [](int /*unused*/) { return 6; }, -1, spec), Findings());
  EXPECT_EQ(findings_in(200, [](int /*unused*/) { return 5; }, -1, spec), (Findings{{10, Kind::stop}}));
}

TEST(IdleDetector, MissingSamplesAreNotIdleness) {
  EXPECT_EQ(findings_in(500, [](int minute) { return minute % 40 == 0 ? std::nullopt : std::optional(0); }),
            Findings());
  EXPECT_EQ(findings_in(500, [](int minute) { return minute > 50 ? std::nullopt : std::optional(0); }),
            (Findings{{45, Kind::warn}, {51, Kind::clear}}));
}

}  // namespace
}  // namespace inspan::testing
