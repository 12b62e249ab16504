// The ledger under a clock that was wrong.
#include "unit/accounting/accounted_world.h"

namespace inspan::testing {
namespace {

TEST(Ledger, GoesOnBookingOnceAClockThatWasAheadHasBeenSetBack) {
  AccountedWorld accounted(1);
  World& world = accounted.world;
  world.add_own_node("a", machine(8, gigabytes(32), 2));
  world.submit(gpus(1), 100h);
  accounted.pass(1h);
  const Time present = world.now;
  world.now += 48h;
  accounted.update_ledger();
  world.now = present;
  accounted.update_ledger();
  const api::UsageReport before = accounted.report({present, present + 49h});

  accounted.pass(2h);
  accounted.update_ledger();
  const api::UsageReport after = accounted.report({present, present + 49h});
  EXPECT_NEAR(after.total.gpu_hours.granted - before.total.gpu_hours.granted, 2, 0.01);
  EXPECT_NEAR(after.capacity.gpu_hours.total - before.capacity.gpu_hours.total, 4, 0.01);
}

}  // namespace
}  // namespace inspan::testing
