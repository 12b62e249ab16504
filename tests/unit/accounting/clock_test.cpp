// The ledger under a clock that was wrong.
#include "unit/accounting/books.h"

namespace inspan::testing {
namespace {

TEST(Ledger, GoesOnBookingOnceAClockThatWasAheadHasBeenSetBack) {
  Books books(1);
  World& world = books.world;
  world.add_own_node("a", machine(8, gigabytes(32), 2));
  world.submit(gpus(1), 100h);
  books.pass(1h);
  const Time present = world.now;
  world.now += 48h;
  books.book();
  world.now = present;
  books.book();
  const api::UsageReport before = books.report({present, present + 49h});

  books.pass(2h);
  books.book();
  const api::UsageReport after = books.report({present, present + 49h});
  EXPECT_NEAR(after.total.gpu_hours.granted - before.total.gpu_hours.granted, 2, 0.01);
  EXPECT_NEAR(after.capacity.gpu_hours.total - before.capacity.gpu_hours.total, 4, 0.01);
}

}  // namespace
}  // namespace inspan::testing
