// The accountant, the janitor, the request pool and the long polls, each built with only what it uses.
#include <latch>

#include "server/accounting/entries.h"
#include "server/workers/cleanup.h"
#include "unit/ids.h"
#include "unit/server/running_engine.h"

namespace inspan::server {
namespace {

class WorkersTest : public RunningEngine {
 protected:
  // A failed test must not leave the engine calling a worker that is gone.
  ~WorkersTest() override { engine.stop(); }

  Result<> run_on_janitor(std::function<Result<>(CleanupContext&)> work) {
    const Awaited<Result<>> outcome;
    janitor.post({std::move(work), outcome.setter()});
    return outcome.get();
  }

  net::Loop loop;
  Waiters waiters{loop};
  config::ServerSettings settings;
  DiskBudget budget{data, settings};
  ServerStatus status;
  store::Database samples = data.open(store::samples_format(), store::OpenMode::write).value();
  Accountant accountant{engine, status, budget, data.open(accounting::format(), store::OpenMode::write).value(),
                        StoreReaders::open(data).value()};
  LogWriter log_writer{{engine, waiters, budget, status, data.logs(), kMegabyte, [] {}}, reader()};
  Janitor janitor{{engine, data, settings, status, budget, log_writer, accountant, [] { return INT64_MAX; }}, reader()};
};

TEST_F(WorkersTest, TheAccountantAnswersOnlyAfterItHasHeardFromTheEngine) {
  accountant.start();
  const Awaited<std::pair<bool, int>> answer;
  std::atomic<int> engine_starts = 0;
  accountant.catch_up([&](const Result<>& outcome) { answer.set({outcome.has_value(), engine_starts}); });
  ++engine_starts;
  start_engine();
  EXPECT_EQ(answer.get(), std::pair(true, 1));
}

TEST_F(WorkersTest, TheJanitorDeletesNothingWhileTheClusterIsPaused) {
  status.paused = true;
  janitor.start();
  const auto nothing = [](CleanupContext& /*cleanup*/) { return Result<>(); };
  EXPECT_EQ(run_on_janitor(nothing).error().kind, ErrorKind::conflict);
  status.paused = false;
  EXPECT_TRUE(run_on_janitor(nothing));
}

TEST_F(WorkersTest, TheJanitorRefusesAtOnceWhenTooManyTasksWait) {
  int refused = 0;
  for (int count = 0; count < 100; ++count)
    janitor.post(
        {[](CleanupContext& /*cleanup*/) { return Result<>(); }, [&](const Result<>& /*outcome*/) { ++refused; }});
  EXPECT_EQ(refused, 100 - 64);
}

TEST_F(WorkersTest, TheJanitorStopsThoughTheEngineNeverAnswers) {
  janitor.start();
  const Awaited<bool> has_begun;
  const Awaited<Result<>> outcome;
  janitor.post({[&](CleanupContext& cleanup) {
                  has_begun.set(true);
                  return cleanup.commit([](Step& /*step*/) { return Result<>(); });
                },
                outcome.setter()});
  has_begun.get();
  janitor.stop();
  EXPECT_EQ(outcome.get().error().kind, ErrorKind::unavailable);
}

TEST_F(WorkersTest, TheJanitorLearnsOfARunThatEndsAfterItWasFirstSeen) {
  start_engine();
  janitor.start();
  const auto runs_in_history = [&] {
    std::int64_t count = 0;
    const auto count_runs = [&](CleanupContext& cleanup) {
      return cleanup.inventory.oldest(store::RetentionArea::history, std::nullopt, Time::max(), 10)
          .map([&](const auto& items) {
            count = std::ranges::count(items, store::InventoryItem::Kind::run, &store::InventoryItem::kind);
          });
    };
    EXPECT_TRUE(run_on_janitor(count_runs));
    return count;
  };
  const RunId id = commit(submit).value();
  EXPECT_EQ(runs_in_history(), 0);
  EXPECT_TRUE(commit([id](Step& step) {
    control::on_stop(step.state, id, DesiredState::stop, "ann", step.now);
    return Result<>();
  }));
  EXPECT_EQ(runs_in_history(), 1);
}

TEST_F(WorkersTest, RequestsThatHangLeaveAThreadForAnotherUser) {
  std::latch released(1);
  RequestPool pool({StoreReaders::open(data).value(), StoreReaders::open(data).value()});
  for (int count = 0; count < 5; ++count) pool.post([&](StoreReaders& /*store*/) { released.wait(); }, {"greedy"});
  const Awaited<bool> is_served;
  pool.post([is_served](StoreReaders& /*store*/) { is_served.set(true); }, {"ann"});
  EXPECT_NO_THROW(is_served.get());
  released.count_down();
}

TEST_F(WorkersTest, ALongPollMissesNoNotificationBetweenItsReadAndItsWait) {
  const Waiters::Sequence before_read = waiters.sequence();
  waiters.notify({Topic::Kind::run, 1_run});
  int woken = 0;
  for (const RunId run : {1_run, 2_run})
    waiters.wait({Topic::Kind::run, run}, before_read, std::chrono::hours(1), [&] { ++woken; });
  EXPECT_EQ(woken, 1);
}

TEST_F(WorkersTest, ALongPollIsWokenOnceAtItsTimeout) {
  int woken = 0;
  waiters.wait({Topic::Kind::events}, waiters.sequence(), Duration(1), [&] { ++woken; });
  loop.run_until([&] { return woken > 0; });
  waiters.notify({Topic::Kind::events});
  EXPECT_EQ(woken, 1);
}

}  // namespace
}  // namespace inspan::server
