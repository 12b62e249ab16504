#include "agent/gpus/fault_tracker.h"

#include <gtest/gtest.h>

namespace inspan::gpus {
namespace {

using namespace std::chrono_literals;

struct GpuHealth : testing::Test {
  void count_errors(std::int64_t errors, Duration during) {
    for (const Time end = now + during; now < end; now += 500ms) health.on_vitals("a", {false, errors}, now);
  }

  FaultTracker health{{}};
  Time now{1000h};
};

TEST_F(GpuHealth, ErrorsFromBeforeTheAgentAndContainedOnesAreNoFaultButOthersAre) {
  count_errors(3, 1min);
  count_errors(4, 1s);
  health.on_xid({"a", 94}, now);
  count_errors(4, 1min);
  health.on_xid({"a", 94}, now);
  count_errors(5, 2min);
  EXPECT_TRUE(health.faults().empty());
  count_errors(6, 3s);
  EXPECT_EQ(health.faults().at("a").cause, "an uncorrectable memory error (6 so far)");
}

TEST_F(GpuHealth, AFaultThatLastsIsOneFaultAndKeepsItsFirstCause) {
  health.on_xid({"a", 79}, now);
  health.on_vitals("a", {.lost = true}, now);
  const GpuFault first = health.faults().at("a");
  health.on_vitals("a", {.lost = true}, now + 1h);
  EXPECT_EQ(health.faults().at("a"), first);
  EXPECT_EQ(first, (GpuFault{first.at, "Xid 79, it has fallen off the bus", true}));
  health.on_vitals("a", {}, now + 2h);
  EXPECT_EQ(health.faults().at("a"), (GpuFault{first.at, first.cause, false}));
}

TEST_F(GpuHealth, AnXidThatIsNotKnownSetsNothingAside) {
  EXPECT_EQ(health.on_xid({"a", 9999}, now).cause, "Xid 9999");
  EXPECT_TRUE(health.faults().empty());
}

}  // namespace
}  // namespace inspan::gpus
