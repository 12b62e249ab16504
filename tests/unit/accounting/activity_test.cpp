// Energy, and GPUs that are busy with idle SMs: in the ledger and in the advice.
#include "core/control/runs/advice.h"
#include "unit/accounting/accounted_world.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using api::UsageBy;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Percentages, and watts.
struct Load {
  int busy = 100;
  std::optional<int> sm;
  int bandwidth = 2;
  std::optional<int> watts;

  GpuSample over(Duration span, int index = 0) const {
    GpuSample gpu{index, constant_over(busy, span), constant_over((kGigabyte * 70).value, span)};
    if (sm)
      std::tie(gpu.sm, gpu.memory_bandwidth) = std::pair(constant_over(*sm, span), constant_over(bandwidth, span));
    if (watts) gpu.power = constant_over(std::int64_t{*watts} * 1000, span);
    return gpu;
  }
};

constexpr Load kTinyKernels{.sm = 3};
constexpr Load kTraining{.sm = 85, .bandwidth = 40};

// A node of 8 GPUs at $8 an hour. The clock starts on the hour.
class Activity : public ::testing::Test {
 protected:
  void SetUp() override {
    accounted.world.add_own_node("a", machine(64, gigabytes(256), 8));
    ASSERT_TRUE(control::on_price(accounted.world.state, "a", Microdollars{8'000'000}, "root", accounted.world.now));
    accounted.pass(accounting::start_of(accounted.world.now, accounting::kHour) + 1h - accounted.world.now);
    accounted.add_activity = [this](const AttemptKey& key, Duration span, GpuSample& gpu) {
      gpu = loads.at(key.run).over(span, gpu.index);
    };
  }

  RunId start(const Load& load, int count = 1, Duration lasts = 1000h) {
    const RunId run = accounted.world.submit(gpus(count), lasts);
    loads[run] = load;
    return run;
  }

  void pass(Duration time) {
    accounted.pass(time);
    accounted.update_ledger();
  }

  api::UsageReport waste() { return accounted.report({.since = began, .waste = true}); }

  // This comes from the days' totals, and not from the entries.
  api::UsageRow total() {
    return accounted.report({accounting::start_of(began, accounting::kDay), accounted.world.now + 48h}).total;
  }

  AccountedWorld accounted{1};
  Time began = accounted.world.now;
  std::map<RunId, Load> loads;
};

TEST_F(Activity, AJobThatIsFullyBusyWithThreePercentOfItsSmsHeadsTheWaste) {
  start({.busy = 70, .sm = 60, .bandwidth = 30});
  const RunId tiny = start(kTinyKernels);
  start(kTraining);
  pass(2h);
  const api::UsageReport report = waste();
  ASSERT_EQ(report.rows.size(), 2);
  const api::UsageRow& row = report.rows[0];
  EXPECT_EQ(row.run_id, tiny);
  EXPECT_EQ(row.gpu_hours.unused, 0);
  EXPECT_NEAR(*row.low_sm_gpu_hours, 2, 1e-3);
  EXPECT_NEAR(row.low_sm_cost, row.cost, 1e-3);
  EXPECT_NEAR(*row.gpus.at(0).sm_percent, 3, 1e-6);
  EXPECT_NEAR(row.gpus.at(0).low_sm_cost, row.cost, 1e-3);
  EXPECT_EQ(report.rows[1].low_sm_gpu_hours, 0);
  EXPECT_NEAR(*total().low_sm_gpu_hours, 2, 1e-3);
}

TEST_F(Activity, MemoryBoundWorkCopiesAndCollectivesAreNotWaste) {
  start({.sm = 25, .bandwidth = 70});
  start({.sm = 2, .bandwidth = 60});
  start({.sm = 12}, 4);
  pass(2h);
  EXPECT_THAT(waste().rows, IsEmpty());
  EXPECT_EQ(total().low_sm_gpu_hours, 0);
}

TEST_F(Activity, ACardThatGivesNoSmFigureIsNeverTakenForIdle) {
  start({});
  pass(2h);
  EXPECT_THAT(waste().rows, IsEmpty());
  EXPECT_EQ(total().low_sm_gpu_hours, std::nullopt);
  EXPECT_EQ(total().energy_kwh, std::nullopt);
}

TEST_F(Activity, AnHourIsJudgedAsAWholeAndItsVerdictOutlastsTheMergingOfDays) {
  const RunId run = start(kTinyKernels, 2, 3h);
  pass(20min);
  EXPECT_NEAR(*total().low_sm_gpu_hours, 2.0 / 3, 1e-3);
  loads[run] = kTraining;
  pass(40min);
  EXPECT_EQ(total().low_sm_gpu_hours, 0);
  EXPECT_EQ(total().low_sm_cost, 0);
  loads[run] = kTinyKernels;
  pass(1h);
  loads[run] = kTraining;
  pass(50min);
  for (const Duration later : {Duration(2h), accounting::kHourlyRetention + 2 * accounting::kDay}) {
    pass(later);
    EXPECT_NEAR(*total().low_sm_gpu_hours, 2, 1e-3);
    EXPECT_NEAR(*waste().rows.at(0).gpus.at(1).low_sm_hours, 1, 1e-3);
  }
}

TEST_F(Activity, EnergyIsPowerTimesTimeAndSaysHowMuchItCovers) {
  start({.watts = 500}, 2);
  start({});
  pass(3h);
  EXPECT_NEAR(*total().energy_kwh, 3, 1e-3);
  EXPECT_NEAR(total().energy_measured_gpu_hours, 6, 1e-3);
  const api::UsageReport runs = accounted.report({.since = began, .by = UsageBy::run, .limit = 1});
  EXPECT_NEAR(*runs.rows.at(0).energy_kwh, 3, 1e-3);
  EXPECT_EQ(runs.others->energy_kwh, std::nullopt);
}

TEST(SmActivity, AShareIsNotJudgedByTheTimeInWhichItWasAloneAndIdle) {
  Sample merged{.gpus = {Load{.busy = 0, .sm = 0, .bandwidth = 0}.over(30s)}};
  merge_into(merged, {.gpus = {Load{}.over(30s)}});
  EXPECT_FALSE(has_low_sm_activity(sm_hours_of(merged.gpus[0])));
}

// The rows are those of format 1: a tally of 18 doubles, and 4 doubles for each GPU.
TEST(Ledger, OfTheFirstFormatOpensWholeAndIsAddedTo) {
  const ScratchStore kept;
  const Time day(std::chrono::days(20000));
  const std::array<double, 18> tally{2, 2, 0.5, 2, 1.5, 4, 4, 1, 4, 3, 8, 8, 2, 8, 6, 1, 10, 7.5};
  const std::array<double, 8> gpus{0, 1, 1, 0.5, 1, 1, 1, 1};
  const auto blob = [](const auto& cells) {
    return store::Blob{{reinterpret_cast<const char*>(cells.data()), sizeof(cells)}};
  };
  {
    store::Format first = accounting::format();
    first.migrations = first.migrations.first(1);
    store::Database old = kept.open(first, store::OpenMode::write_unflushed).value();
    ASSERT_TRUE(old.run("INSERT INTO jobs VALUES (?, 1, 0, 1, 'main', 'ann', 'a', 'lab', 'train', ?, ?, ?, ?)",
                        {day, day, day + 1h, blob(tally), blob(gpus)}));
    ASSERT_TRUE(old.run("INSERT INTO totals VALUES (0, '', ?, 'main', ?)", {day, blob(tally)}));
  }
  store::Database db = kept.open(accounting::format(), store::OpenMode::write_unflushed).value();
  const auto expect_history = [&](std::optional<double> energy) {
    const api::UsageReport report =
        accounting::report(db, {.since = day, .until = day + 24h, .waste = true}, {}).value();
    for (const api::UsageRow& row : {report.total, report.rows.at(0)}) {
      EXPECT_EQ(std::tuple(row.gpu_hours.granted, row.gpu_hours.unused, row.memory_gb_hours.used, row.cost,
                           row.unused_cost, row.energy_kwh),
                std::tuple(2, 1.5, 2, 10, 7.5, energy));
    }
    std::map<int, double> unused;
    for (const api::GpuUsage& gpu : report.rows[0].gpus) unused[gpu.index] = gpu.unused_hours;
    EXPECT_THAT(unused, ElementsAre(std::pair(0, 0.5), std::pair(1, 1.0)));
  };
  expect_history(std::nullopt);
  ASSERT_TRUE(accounting::add_jobs(db, {{day,
                                         {1_run, 0, 1},
                                         {"main", "ann", "a", "lab", "train"},
                                         {day, day + 1h},
                                         {.energy_kwh = 0.25, .power_measured = 1},
                                         {{.index = 1, .sm = {1, 1, 1, 1}}}}}));
  expect_history(0.25);
}

std::vector<std::string> advice_after(const std::vector<GpuSample>& gpus) {
  Run run{.submission = std::make_shared<const Submission>()};
  run.state.status = Status::done;
  Attempt& job = run.jobs.emplace_back();
  for (const GpuSample& gpu : gpus)
    job.grant.devices.push_back({.index = gpu.index, .name = "H100", .memory = kGigabyte * 80, .part = kWholeGpu});
  job.progress.ending = ExitStatus{.used = Sample{.span = 1h, .gpus = gpus}};
  return control::advice_for(run);
}

TEST(Advice, NamesBusyGpusWithIdleSms) {
  EXPECT_THAT(advice_after({kTinyKernels.over(1h)}),
              ElementsAre(HasSubstr("kept its GPU 100% busy with only 3% of the SMs active")));
  EXPECT_THAT(advice_after({kTraining.over(1h), kTinyKernels.over(1h, 1)}),
              ElementsAre(HasSubstr("kept 1 of its 2 GPUs 100% busy with only 3%")));
}

TEST(Advice, SaysNothingOfSmsThatWorkedOrWereHardlyMeasured) {
  for (const Load& load :
       {kTraining, Load{}, Load{.sm = 12}, Load{.sm = 2, .bandwidth = 60}, Load{.busy = 10, .sm = 0}})
    EXPECT_THAT(advice_after({load.over(1h)}), IsEmpty());
  GpuSample briefly = kTinyKernels.over(30min);
  briefly.utilization = constant_over(100, 1h);
  briefly.sm = constant_over(0, 30min);
  EXPECT_THAT(advice_after({briefly}), IsEmpty());
}

}  // namespace
}  // namespace inspan::testing
