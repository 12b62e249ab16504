// The engine's invariants: group commit, all or nothing, committed reads, and what happens when it cannot go on.
#include <thread>

#include "unit/ids.h"
#include "unit/server/running_engine.h"

namespace inspan::server {
namespace {

using EngineTest = RunningEngine;

TEST_F(EngineTest, AnswersOnlyOnceTheChangeIsInTheStore) {
  start_engine();
  const Awaited<bool> is_stored;
  engine.commit(submit, [&](const Result<RunId>& id) {
    store::Database db = reader();
    is_stored.set(id && store::load_run(db, *id));
  });
  EXPECT_TRUE(is_stored.get());
}

TEST_F(EngineTest, CommitsTheChangesThatWaitInOneStep) {
  for (int count = 0; count < 100; ++count) engine.post([](Step& step) { std::ignore = submit(step); });
  const Awaited<Result<RunId>> last;
  engine.commit(submit, last.setter());
  start_engine();
  EXPECT_EQ(last.get(), 101_run);
  EXPECT_EQ(commits, 1);
}

TEST_F(EngineTest, ARefusedChangeSparesTheOthersOfItsStep) {
  const Awaited<Result<RunId>> accepted;
  const Awaited<Result<>> refused;
  engine.commit(submit, accepted.setter());
  engine.commit([](Step& /*step*/) -> Result<> { return fail(ErrorKind::invalid, "no"); }, refused.setter());
  start_engine();
  EXPECT_TRUE(accepted.get());
  EXPECT_EQ(refused.get().error().kind, ErrorKind::invalid);
  EXPECT_EQ(live_runs(), 1);
}

TEST_F(EngineTest, AFullDiskUndoesTheWholeStepAndTheEngineGoesOn) {
  const Awaited<Result<RunId>> undone;
  engine.commit(submit, undone.setter());
  engine.commit([](Step& /*step*/) -> Result<> { return fail(ErrorKind::no_space, "full"); }, [](const Result<>&) {});
  start_engine();
  EXPECT_EQ(undone.get().error().kind, ErrorKind::no_space);
  EXPECT_EQ(live_runs(), 0);
  EXPECT_EQ(reloads, 1);
  EXPECT_EQ(commits, 0);
  EXPECT_EQ(commit(submit), 1_run);
}

TEST_F(EngineTest, ADamagedStoreEndsTheEngine) {
  start_engine();
  EXPECT_FALSE(commit([](Step& /*step*/) -> Result<> { return fail(ErrorKind::damaged, "torn"); }));
  EXPECT_EQ(fatal_error.get().message, "torn");
}

TEST_F(EngineTest, AReadNeverSeesAChangeThatIsNotCommitted) {
  engine.post([](Step& step) { std::ignore = submit(step); });
  const Awaited<std::size_t> seen;
  engine.read([seen](const control::State& state) { seen.set(state.runs.size()); });
  start_engine();
  EXPECT_EQ(seen.get(), 0);
}

TEST_F(EngineTest, SurvivesAReadThatThrows) {
  start_engine();
  engine.read([](const control::State& state) { std::ignore = state.runs.at(7_run); });
  EXPECT_EQ(commit(submit), 1_run);
}

TEST_F(EngineTest, GivesEveryChangeFromManyThreadsItsOwnAnswer) {
  start_engine();
  std::array<std::vector<RunId>, 4> ids;
  {
    std::vector<std::jthread> threads;
    threads.reserve(ids.size());
    for (std::vector<RunId>& own : ids) {
      threads.emplace_back([&] {
        while (own.size() < 25) own.push_back(commit(submit).value());
      });
    }
  }
  std::set<RunId> all;
  for (const std::vector<RunId>& own : ids) all.insert(own.begin(), own.end());
  EXPECT_EQ(all.size(), 100);
}

TEST_F(EngineTest, AWaitForAStoppedEngineEnds) {
  start_engine();
  engine.stop();
  const Result<> outcome = engine.commit_and_wait([](Step& /*step*/) { return Result<>(); }, [] { return true; });
  EXPECT_EQ(outcome.error().kind, ErrorKind::unavailable);
}

}  // namespace
}  // namespace inspan::server
