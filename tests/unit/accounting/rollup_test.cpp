// What a ledger that has passed its cap still tells.
#include "unit/accounting/accounted_world.h"

namespace inspan::testing {
namespace {

using api::UsageBy;

TEST(RollUp, KeepsEverySumAndTheRunsThatAreLive) {
  AccountedWorld accounted(1);
  accounted.world.add_own_node("a", machine(64, gigabytes(256), 8));
  const Time began = accounted.world.now;
  const RunId live = accounted.world.submit(gpus(1), 1000h);
  for (int run = 0; run < 40; ++run) {
    accounted.world.submit(gpus(2), 10min);
    accounted.pass(20min);
  }
  accounted.update_ledger();
  const auto hours_by = [&](UsageBy by) {
    std::map<std::string, std::int64_t> thousandths;
    for (const api::UsageRow& row : accounted.report({.since = began, .by = by}).rows)
      thousandths[row.name] = std::llround(1000 * row.gpu_hours.granted);
    return thousandths;
  };
  const auto before = std::tuple(hours_by(UsageBy::user), hours_by(UsageBy::node), hours_by(UsageBy::day));
  ASSERT_EQ(hours_by(UsageBy::run).size(), 41);
  accounted.roll_up_to(1000);
  EXPECT_EQ(hours_by(UsageBy::run).size(), 41);

  accounted.roll_up_to(20);
  EXPECT_EQ(std::tuple(hours_by(UsageBy::user), hours_by(UsageBy::node), hours_by(UsageBy::day)), before);
  const api::UsageReport by_run = accounted.report({.since = began, .by = UsageBy::run});
  ASSERT_EQ(by_run.rows.size(), 1);
  EXPECT_EQ(by_run.rows.front().run_id, live);
  ASSERT_TRUE(by_run.others);
  EXPECT_NEAR(by_run.others->gpu_hours.granted + by_run.rows.front().gpu_hours.granted, by_run.total.gpu_hours.granted,
              1e-2);

  // The days are merged once they are old.
  const api::LedgerParams those_days{accounting::start_of(began, accounting::kDay),
                                     accounting::start_of(began + 72h, accounting::kDay), UsageBy::run};
  accounted.pass(96h);
  accounted.update_ledger();
  const double folded = accounted.report(those_days).others->gpu_hours.granted;
  accounted.pass(240h);
  accounted.update_ledger();
  EXPECT_NEAR(accounted.report(those_days).others->gpu_hours.granted, folded, 1e-2);
}

}  // namespace
}  // namespace inspan::testing
