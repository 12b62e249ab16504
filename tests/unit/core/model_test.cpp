// How amounts are written, and what thinning keeps.
#include <gmock/gmock.h>

#include "core/model/sample.h"
#include "unit/core/cluster.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

TEST(Text, SizesKeepThePrecisionThatShowsASlowLeak) {
  EXPECT_EQ(to_text(kMegabyte * 412), "412MB");
  EXPECT_EQ(to_text(kMegabyte * 414), "414MB");
  EXPECT_EQ(to_text(kMegabyte * 1403), "1.37GB");
  EXPECT_EQ(to_text(kMegabyte * 72950), "71.24GB");
  EXPECT_EQ(to_text(gigabytes(80)), "80GB");
  EXPECT_EQ(to_text(kTerabyte * 2 + kMegabyte * 512), "2048.5GB");
}

TEST(Text, ASizeThatRoundsUpTakesTheNextUnit) {
  EXPECT_EQ(to_text(Bytes{1023}), "1023B");
  EXPECT_EQ(to_text(kMegabyte - Bytes{1}), "1MB");
  EXPECT_EQ(to_text(kGigabyte - Bytes{1}), "1GB");
}

TEST(Text, DurationsHaveAtMostTwoUnits) {
  EXPECT_EQ(to_text(0ms), "0s");
  EXPECT_EQ(to_text(40ms), "40ms");
  EXPECT_EQ(to_text(1500ms), "1.5s");
  EXPECT_EQ(to_text(9990ms), "10s");
  EXPECT_EQ(to_text(90s), "1m30s");
  EXPECT_EQ(to_text(1h), "1h");
  EXPECT_EQ(to_text(51h + 20min), "2d3h");
}

TEST(Text, RangesAndFractionsReadAsTheyAreTyped) {
  EXPECT_EQ(to_text(Millicores{250}), "0.25");
  EXPECT_EQ(to_text(kCore * 100), "100");
  EXPECT_EQ(to_text(Range<Bytes>{gigabytes(8), gigabytes(8)}), "8GB");
  EXPECT_EQ(to_text(Range<Bytes>{gigabytes(8), std::nullopt}), "8GB..");
  EXPECT_EQ(to_text(Range<int>{2, 4}), "2..4");
}

TEST(Text, OnlyAnAttemptsOwnNameParsesAsIt) {
  EXPECT_EQ(parse_attempt_key("12-0-3"), (AttemptKey{12_run, 0, 3}));
  for (const char* text : {"", "12-0", "12-0-3x", "012-0-3", "12-0-3-1", "lost+found"}) {
    EXPECT_EQ(parse_attempt_key(text), std::nullopt) << text;
  }
}

TEST(Thinning, KeepsThePeakAndWeighsTheMeanByTime) {
  const auto thin = resample({{.time = Time{3s}, .span = 3s, .memory = constant_over(100, 3s)},
                              {.time = Time{4s}, .span = 1s, .memory = constant_over(900, 1s)},
                              {.time = Time{15s}, .span = 1s, .memory = constant_over(50, 1s)}},
                             10s);
  ASSERT_EQ(thin.size(), 2);
  EXPECT_EQ(thin[0].memory, (Measurement{.mean = 300, .peak = 900, .covers = 4s}));
  EXPECT_EQ(thin[0].time, Time{4s});
  EXPECT_EQ(thin[1].memory, constant_over(50, 1s));
}

TEST(Thinning, WhatWasNotMeasuredIsNotReadAsZero) {
  const auto thin =
      resample({{.time = Time{1s}, .span = 1s, .gpus = {{.index = 3}}},
                {.time = Time{2s}, .span = 1s, .gpus = {{.index = 3, .utilization = constant_over(80, 1s)}}},
                {.time = Time{3s}, .span = 1s}},
               10s);
  ASSERT_EQ(thin.size(), 1);
  EXPECT_EQ(thin[0].span, 3s);
  EXPECT_EQ(thin[0].cpu, std::nullopt);
  EXPECT_THAT(thin[0].gpus, ElementsAre(GpuSample{.index = 3, .utilization = constant_over(80, 1s)}));
}

}  // namespace
}  // namespace inspan::testing
