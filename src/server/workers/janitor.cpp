#include "server/workers/janitor.h"

#include <algorithm>
#include <future>
#include <memory>
#include <utility>

#include "base/os/log.h"
#include "server/workers/cleanup.h"

namespace inspan::server {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxWaitingTasks = 64;
constexpr Duration kBetweenRounds = 2s;

// The cleanup that the janitor does without being asked.
class Rounds {
 public:
  explicit Rounds(Cleanup cleanup) : cleanup_(std::move(cleanup)) {}

  Cleanup& cleanup() { return cleanup_; }

  Result<> update_inventory() {
    INSPAN_CHECK(take_stock(cleanup_));
    if (is_counted_) return {};
    INSPAN_CHECK(count_live_logs(cleanup_));
    is_counted_ = true;
    cleanup_.server.budget.logs.on_all_counted();
    return {};
  }

  // Runs each action that is due, and returns whether there is more to do at once. An action that fails does not stop
  // the others, and on a full disk they go on with the inventory as it last was.
  bool go_round(Result<>& outcome) {
    if (!is_counted_ || cleanup_.server.paused) return false;
    bool more = false;
    for (const Result<bool>& step :
         {trim_logs(cleanup_), expire_logs(cleanup_), expire_history(cleanup_), pruner_.step(cleanup_)}) {
      more |= step.value_or(false);
      if (!step) outcome = fail(step.error());
    }
    const auto now_and_then = [&](Throttle& throttle, Duration pause, Result<> (*chore)(Cleanup&)) {
      if (!throttle.is_due()) return;
      if (Result<> done = throttle.run(pause, [&] { return chore(cleanup_); }); !done) outcome = std::move(done);
    };
    now_and_then(late_logs_, 1min, close_late_logs);
    now_and_then(sweeps_, std::clamp<Duration>(cleanup_.server.settings.files_retention / 4, 1s, 1h), sweep_files);
    return more;
  }

 private:
  Cleanup cleanup_;
  bool is_counted_ = false;
  HistoryPruner pruner_;
  Throttle late_logs_;
  Throttle sweeps_;
};

}  // namespace

Result<> Throttle::run(Duration pause, const std::function<Result<>()>& chore) {
  const auto began = os::Steady::now();
  Result<> outcome = chore();
  const auto ended = os::Steady::now();
  due_ = ended + std::max<os::Steady::duration>(pause, 9 * (ended - began));
  return outcome;
}

Result<> Cleanup::commit(std::function<Result<>(Step&)> change) const {
  const auto promise = std::make_shared<std::promise<Result<>>>();
  std::future<Result<>> outcome = promise->get_future();
  server.engine->apply(std::move(change), [promise](Result<> result) { promise->set_value(std::move(result)); });
  // An engine that has stopped never answers, so the wait must be able to end without it.
  while (outcome.wait_for(100ms) != std::future_status::ready) {
    if (stopping) return fail(ErrorKind::unavailable, "the server is stopping");
  }
  return outcome.get();
}

Result<> Cleanup::announce(std::vector<Loss> losses) const {
  if (losses.empty()) return {};
  return commit([all = std::move(losses)](Step& step) -> Result<> {
    for (const Loss& loss : all) INSPAN_CHECK(announce_loss(step, loss));
    return {};
  });
}

Result<> Cleanup::settle(const std::vector<store::Item>& removed, const std::vector<store::Item>& postponed) {
  const Result<> noted = inventory.transaction([&]() -> Result<> {
    for (const store::Item& item : removed) INSPAN_CHECK(inventory.remove(item));
    for (const store::Item& item : postponed) INSPAN_CHECK(inventory.put(item));
    return {};
  });
  INSPAN_CHECK(noted);
  server.budget.logs.set_ended(inventory.sizes(store::Area::logs));
  return {};
}

void Janitor::start() {
  thread_ = std::thread([this] { run(); });
}

void Janitor::stop() {
  stopping_ = true;
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void Janitor::wake() {
  if (!is_woken_.exchange(true)) mailbox_.put(std::nullopt);
}

void Janitor::post(Task task) {
  if (++waiting_tasks_ <= kMaxWaitingTasks) return mailbox_.put(std::move(task));
  --waiting_tasks_;
  task.done(fail(ErrorKind::unavailable, "the server has too much to delete just now; try again in a minute"));
}

void Janitor::make_room(const std::string& user, Bytes wanted, std::function<void()> then) {
  post({[user, wanted](Cleanup& cleanup) { return evict_uploads(cleanup, user, wanted); },
        [then = std::move(then)](const Result<>& /*unused*/) { then(); }});
}

void Janitor::run() {
  std::optional<Rounds> rounds;
  const auto prepare = [&]() -> Result<> {
    if (!rounds) {
      INSPAN_TRY(inventory, store::Inventory::open(server_.store));
      rounds.emplace(Cleanup{server_, state_, std::move(inventory), stopping_});
    }
    return rounds->update_inventory();
  };
  bool was_failing = false;
  for (bool more = true; const auto tasks = mailbox_.take(1, more ? Duration() : kBetweenRounds);) {
    is_woken_ = false;
    const Result<> prepared = prepare();
    Result<> outcome = prepared;
    more = rounds && rounds->go_round(outcome);
    for (const std::optional<Task>& task : *tasks) {
      if (!task) continue;
      task->done(prepared.and_then([&]() -> Result<> {
        if (!server_.paused) return task->work(rounds->cleanup());
        return fail(ErrorKind::conflict, "nothing is deleted while the cluster is paused after a restore");
      }));
      --waiting_tasks_;
    }
    if (!outcome && !was_failing && !stopping_)
      log::warn("old logs, files or history stay for now: {}", outcome.error().message);
    was_failing = !outcome;
  }
}

}  // namespace inspan::server
