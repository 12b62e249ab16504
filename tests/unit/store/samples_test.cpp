// Stored samples: their chunks, their thinning and their end.
#include "server/store/samples.h"

#include <algorithm>

#include "config/cluster/server_settings.h"
#include "server/store/chunk.h"
#include "server/store/schema.h"
#include "unit/ids.h"
#include "unit/stores.h"

namespace inspan::store {
namespace {

using namespace std::chrono_literals;

constexpr Time kStart{std::chrono::days(20000)};
constexpr AttemptKey kKey{1_run, 0, 1};
const SampleRetention kDefaults{config::ServerSettings().metrics_retention, config::ServerSettings().metrics_max_size};

// One second in a thousand has a spike, and GPU 3 never gives its memory, and its power only every other second.
Sample second(int number) {
  const std::int64_t level = number % 1000 == 617 ? 90 : 10 + number % 7;
  GpuSample gpu{3, constant_over(level, 1s), {}};
  if (number % 2 == 1) gpu.power = constant_over(level * 5000, 1s);
  return {kStart + 1s * number, 1s, constant_over(level * 10, 1s), constant_over(level << 20, 1s), {gpu}};
}

Sample sum_of(const std::vector<Sample>& samples) {
  Sample sum;
  for (const Sample& sample : samples) merge_into(sum, sample);
  return sum;
}

TEST(Chunk, RoundTripsSteadyMixedAndAbsentLevels) {
  const std::vector<Sample> samples{
      second(1),
      {kStart + 1min, 10s, Measurement{12.5, 40, 8s}, Measurement{7, 7, 1s}, {{0, {}, {}}, {1, {}, {}}}},
      {kStart + 2min, 1s, {}, constant_over(kTerabyte.value, 1s), {}}};
  EXPECT_EQ(unpack(pack(samples)).value(), samples);
}

TEST(Chunk, RoundTripsEveryChoiceOfAGpusLevels) {
  Sample sample{kStart, 10s};
  for (int choice = 0; choice < 1 << kGpuMeasurements.size(); ++choice) {
    GpuSample& gpu = sample.gpus.emplace_back(GpuSample{.index = choice});
    for (int bit = 0; bit < std::ssize(kGpuMeasurements); ++bit) {
      if ((choice >> bit & 1) != 0)
        gpu.*kGpuMeasurements.at(bit) = bit % 2 == 0 ? constant_over(bit, 10s) : Measurement{0.5, bit, 4s};
    }
  }
  EXPECT_EQ(unpack(pack({sample})).value(), std::vector{sample});
}

TEST(Chunk, WithThreeCellsForEachGpuIsReadAndAbsentLevelsTakeNoRoom) {
  const std::string released = "[[5000,1000,250,null,0,90,[1.5,2,500],1,null,7]]";
  Sample sample{Time(5s),
                1s,
                constant_over(250, 1s),
                {},
                {{0, constant_over(90, 1s), Measurement{1.5, 2, 500ms}}, {1, {}, constant_over(7, 1s)}}};
  EXPECT_EQ(unpack(released).value(), std::vector{sample});
  EXPECT_EQ(pack({sample}), released);
  sample.gpus[1].power = constant_over(70000, 1s);
  EXPECT_EQ(pack({sample}), "[[5000,1000,250,null,0,90,[1.5,2,500],1,null,7,[8,70000]]]");
}

TEST(Chunk, ThatIsDamagedIsAnError) {
  for (const char* chunk : {"", "{}", "[[1]]", "[[1,2,3,4,5]]", R"([[1,2,"x",4]])", "[[1,2,3,4,0,5,6,[]]]",
                            "[[1,2,3,4,0,5,6,[3,9]]]", "[[1,2,3,4,0,5,6,[1,9],[1,9]]]"})
    EXPECT_FALSE(unpack(chunk)) << chunk;
}

class Samples : public testing::Test {
 protected:
  void SetUp() override { db = store.open(samples_format(), OpenMode::write_unflushed).value(); }

  // In an agent's batches. Gives all that it added.
  std::vector<Sample> add(int from, int to, const AttemptKey& key = kKey) {
    std::vector<Sample> all;
    for (int number = from; number < to; ++number) all.push_back(second(number));
    for (auto batch = all.begin(); batch != all.end(); batch += 5)
      EXPECT_TRUE(add_samples(*db, key, {batch, batch + 5}));
    return all;
  }

  std::vector<Sample> tidied(Time now, const SampleRetention& keeping = kDefaults) {
    while (compact_samples(*db, keeping, now).value()) {
    }
    return read_samples(*db, kKey).value();
  }

  std::int64_t size() { return db->connection().size_of("chunks", {}).value().value; }

  static void expect_same_totals(const std::vector<Sample>& thin, const std::vector<Sample>& all) {
    const Sample kept = sum_of(thin);
    const Sample whole = sum_of(all);
    EXPECT_TRUE(std::ranges::is_sorted(thin, {}, &Sample::time));
    EXPECT_EQ(kept.span, whole.span);
    EXPECT_EQ(kept.cpu->peak, whole.cpu->peak);
    EXPECT_EQ(kept.memory->peak, whole.memory->peak);
    EXPECT_EQ(kept.gpus.at(0).utilization->peak, 90);
    EXPECT_NEAR(kept.cpu->mean, whole.cpu->mean, 0.2);
    EXPECT_EQ(kept.gpus.at(0).memory, std::nullopt);
    EXPECT_EQ(kept.gpus.at(0).sm, std::nullopt);
    EXPECT_EQ(kept.gpus.at(0).power->covers, whole.span / 2);
    EXPECT_NEAR(kept.gpus.at(0).power->mean, whole.gpus.at(0).power->mean, 0.2);
  }

  ScratchStore store;
  std::optional<Database> db;
};

TEST_F(Samples, ThatAreSentAgainAreStoredOnce) {
  const std::vector<Sample> all = add(0, 10);
  add(0, 10);
  EXPECT_EQ(read_samples(*db, kKey).value(), all);
  EXPECT_EQ(latest_sample(*db, kKey).value(), all.back());
  EXPECT_EQ(latest_sample(*db, {1_run, 0, 2}).value(), std::nullopt);
}

TEST_F(Samples, CoarsenWithAgeAndKeepPeaksAndMeans) {
  const std::vector<Sample> all = add(0, 3000);
  for (const auto& [age, count] : {std::pair<Duration, std::size_t>{1h, 3000}, {3h, 300}, {24h, 50}, {96h, 5}}) {
    const std::vector<Sample> thin = tidied(kStart + age);
    EXPECT_EQ(thin.size(), count);
    expect_same_totals(thin, all);
  }
}

TEST_F(Samples, OfALongJobAreFineAtItsEndAndCoarseAtItsStart) {
  const std::vector<Sample> all = add(0, 7200);
  const std::vector<Sample> thin = tidied(kStart + 2h);
  EXPECT_EQ(thin.front().span, 10s);
  EXPECT_EQ(thin.back(), all.back());
  expect_same_totals(thin, all);
}

TEST_F(Samples, AreKeptThirtyDaysByDefault) {
  add(0, 100);
  EXPECT_FALSE(tidied(kStart + std::chrono::days(30)).empty());
  EXPECT_TRUE(tidied(kStart + std::chrono::days(30) + 2min).empty());
}

TEST_F(Samples, GoAfterAShortRetentionThoughNotYetCoarse) {
  add(0, 100);
  EXPECT_TRUE(tidied(kStart + 20min, {10min, kGigabyte}).empty());
}

TEST_F(Samples, OverTheSizeCapAreThinnedEarlyAndKeepPeaks) {
  const std::vector<Sample> all = add(0, 3000);
  const Bytes cap = kKilobyte * 48;
  ASSERT_GT(size(), cap.value * 2);
  const std::vector<Sample> thin = tidied(kStart + 3000s, {kDefaults.retention, cap});
  EXPECT_LE(size(), cap.value);
  EXPECT_EQ(thin.back(), all.back());
  expect_same_totals(thin, all);
}

TEST_F(Samples, OverTheSizeCapWhenAllAreCoarseLoseTheOldest) {
  for (int run = 1000; run > 0; --run) add(5000 - run * 5, 5005 - run * 5, {RunId(run), 0, 1});
  const Bytes cap = kKilobyte * 64;
  EXPECT_FALSE(tidied(kStart + 2h, {kDefaults.retention, cap}).empty());
  EXPECT_LE(size(), cap.value);
  EXPECT_TRUE(read_samples(*db, {1000_run, 0, 1}).value().empty());
}

TEST_F(Samples, InADamagedChunkAreAGapThatHidesNoOthers) {
  add(0, 15);
  ASSERT_TRUE(
      db->run("UPDATE chunks SET samples = 'x' WHERE last_time = (SELECT last_time FROM chunks ORDER BY last_time "
              "LIMIT 1 OFFSET 1)"));
  EXPECT_EQ(sum_of(tidied(kStart + 96h)).span, 10s);
}

}  // namespace
}  // namespace inspan::store
