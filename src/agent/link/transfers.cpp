#include "agent/link/transfers.h"

#include <deque>
#include <map>
#include <thread>
#include <utility>

#include "agent/link/transfer.h"
#include "agent/link/upload_cache.h"
#include "base/os/log.h"
#include "base/os/mailbox.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenSweeps = 1h;
constexpr Duration kFirstPause = 250ms;
constexpr Duration kLongestPause = 10s;

// A transfer counts as stuck once its backoff is this long. A server may delete something to make space, so its first
// refusals mean little.
constexpr Duration kStuckFromPause = 2s;
constexpr Duration kLongestTurn = 2min;

// A thread for work that can block on the disk.
class DiskThread {
 public:
  DiskThread()
      : thread_([this] {
          while (const auto taken = mailbox_.take(1, 1h)) {
            for (const net::Callback& work : *taken) work();
          }
        }) {}
  ~DiskThread() { mailbox_.close(); }
  DiskThread(const DiskThread&) = delete;
  DiskThread& operator=(const DiskThread&) = delete;

  void post(net::Callback work) { mailbox_.put(std::move(work)); }

 private:
  os::Mailbox<net::Callback> mailbox_;
  std::jthread thread_;
};

struct Task {
  AttemptKey key;
  std::unique_ptr<Transfer> transfer;
  Transfers::Done done;
  bool cancelled = false;
  Duration pause{};  // The delay before the next try, while the server cannot take the transfer.
  std::string refusal;
};
using TaskPtr = std::shared_ptr<Task>;

// The transfers of one direction, served in round-robin order with one request at a time. So a large transfer holds up
// no small one, memory is bounded, and content that two transfers need is sent once.
struct Lane {
  // The text with which this queue's errors begin.
  const char* failure = nullptr;
  std::deque<TaskPtr> turns;
  TaskPtr current;
  os::Steady::time_point turn_began;
  std::int64_t awaited = 0;  // The id of the request that is in flight, or 0.
  DiskThread disk;
};

class Lanes : public Transfers {
 public:
  Lanes(net::Loop& loop, std::string folder) : loop_(loop), cache_(std::move(folder)), next_sweep_(loop) { sweep(); }
  ~Lanes() override { cache_.stop(); }
  Lanes(const Lanes&) = delete;
  Lanes& operator=(const Lanes&) = delete;

  void on_channel(const net::ChannelPtr& channel) override {
    channel_ = channel;
    channel->on_message = [this, alive = std::weak_ptr(alive_)](std::string_view bytes) {
      if (!alive.expired()) take(bytes);
    };
    for (Lane* lane : {&fetches_, &deliveries_}) {
      std::exchange(lane->awaited, 0) != 0 ? end_turn(*lane) : next_turn(*lane);
    }
  }

  std::string blob_folder(const std::string& project) const override { return cache_.folder_of(project); }

  void fetch(const AttemptKey& key, const attempt::Job& job, Done done) override {
    std::vector<std::string> bundles = uploads_of(job);
    if (job.saved_folder) bundles.push_back(*job.saved_folder);
    fetches_.disk.post([this, key, folder = job.blob_folder, bundles] { cache_.hold(key, folder, bundles); });
    start(fetches_, {key, Transfer::fetch(job, cache_.store_in(job.blob_folder)), std::move(done)});
  }

  void deliver(const AttemptKey& key, const attempt::Folder& folder, const std::string& outputs, Done done) override {
    start(deliveries_, {key, Transfer::delivery(bundle::Store(folder.outputs()), outputs), std::move(done)});
  }

  void cancel(const AttemptKey& key) override {
    if (const auto task = tasks_.extract(key)) task.mapped()->cancelled = true;
  }

  void release(const AttemptKey& key) override {
    fetches_.disk.post([this, key] { cache_.release(key); });
  }

  bool is_under_way(const AttemptKey& key) const override { return tasks_.contains(key); }

  std::string why_stuck(const AttemptKey& key) const override {
    const auto task = tasks_.find(key);
    if (task == tasks_.end()) return "";
    if (task->second->pause >= kStuckFromPause) return task->second->refusal;
    const bool hangs = deliveries_.current && os::Steady::now() - deliveries_.turn_began > kLongestTurn;
    return hangs ? "the node's disk or the server does not answer" : "";
  }

 private:
  // Wraps work for the loop to call later, so that it is skipped if this object is gone by then.
  net::Callback guarded(net::Callback work) const {
    return [alive = std::weak_ptr(alive_), work = std::move(work)] {
      if (!alive.expired()) work();
    };
  }

  void start(Lane& lane, Task task) {
    cancel(task.key);
    const auto shared = std::make_shared<Task>(std::move(task));
    tasks_[shared->key] = shared;
    lane.turns.push_back(shared);
    next_turn(lane);
  }

  void next_turn(Lane& lane) {
    while (!lane.turns.empty() && lane.turns.front()->cancelled) lane.turns.pop_front();
    if (lane.current || lane.turns.empty() || !channel_) return;
    lane.current = std::move(lane.turns.front());
    lane.turns.pop_front();
    lane.turn_began = os::Steady::now();
    lane.disk.post([this, &lane, task = lane.current] {
      const auto request = std::make_shared<Result<std::optional<FileRequest>>>(task->transfer->next());
      loop_.post(guarded([this, &lane, request] { ask(lane, *request); }));
    });
  }

  // Sends the current transfer's request, or finishes the transfer. On a broken connection, the request waits for
  // `on_channel`.
  void ask(Lane& lane, Result<std::optional<FileRequest>>& request) {
    if (!request) return finish(lane, fail(request.error()));
    if (!*request || lane.current->cancelled) return finish(lane, {});
    (*request)->head.id = lane.awaited = ++last_id_;
    (*request)->head.key = lane.current->key;
    channel_->send((*request)->encode());
  }

  void take(std::string_view bytes) {
    Result<FileAnswer> answer = FileAnswer::decode(bytes);
    if (!answer) {
      log::warn("the server sent nonsense about files: {}", answer.error().message);
      return channel_->close();
    }
    Lane& lane = answer->head.id == fetches_.awaited ? fetches_ : deliveries_;
    if (lane.awaited == 0 || lane.awaited != answer->head.id) return;
    lane.awaited = 0;
    if (const auto& problem = answer->head.problem) return refused(lane, {problem->kind, printable(problem->message)});
    lane.current->pause = {};
    lane.current->refusal.clear();
    lane.disk.post([this, &lane, task = lane.current, good = std::move(*answer)] {
      loop_.post(
          guarded([this, &lane, taken = task->transfer->take(good)] { taken ? end_turn(lane) : finish(lane, taken); }));
    });
  }

  void refused(Lane& lane, const Error& error) {
    if (error.kind != ErrorKind::no_space && error.kind != ErrorKind::unavailable) return finish(lane, fail(error));
    const char* preface =
        error.kind == ErrorKind::no_space ? "the server's disk is full: " : "the server has trouble: ";
    if (lane.current->refusal.empty()) {
      lane.current->refusal = (error.message.starts_with("the server") ? "" : preface) + error.message;
      log::warn("the files of attempt {} wait, since {}", to_text(lane.current->key), lane.current->refusal);
    }
    const TaskPtr task = std::move(lane.current);
    task->pause = std::clamp(task->pause * 2, kFirstPause, kLongestPause);
    loop_.after(task->pause, guarded([this, &lane, task] {
                  lane.turns.push_back(task);
                  next_turn(lane);
                }));
    next_turn(lane);
  }

  void end_turn(Lane& lane) {
    lane.turns.push_back(std::move(lane.current));
    next_turn(lane);
  }

  void finish(Lane& lane, const Result<>& outcome) {
    const TaskPtr task = std::move(lane.current);
    next_turn(lane);
    if (task->cancelled) return;
    tasks_.erase(task->key);
    task->done(outcome.map_error([&](const Error& error) {
      const char* cause = error.kind == ErrorKind::no_space ? "the node's disk is full: " : "";
      return Error{error.kind, fmt::format("{}: {}{}", lane.failure, cause, error.message)};
    }));
  }

  void sweep() {
    sweeper_.post([this] {
      cache_.expire();
      loop_.post(guarded([this] { fetches_.disk.post([this] { cache_.make_room({}); }); }));
    });
    next_sweep_.set(kBetweenSweeps, [this] { sweep(); });
  }

  net::Loop& loop_;
  UploadCache cache_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  net::ChannelPtr channel_;
  std::int64_t last_id_ = 0;
  std::map<AttemptKey, TaskPtr> tasks_;
  net::Timer next_sweep_;
  // These members come last, so that their threads end before the rest is destroyed.
  Lane fetches_{"cannot fetch its files"};
  Lane deliveries_{"its outputs did not reach the server"};
  DiskThread sweeper_;
};

}  // namespace

std::unique_ptr<Transfers> Transfers::make(net::Loop& loop, std::string folder) {
  return std::make_unique<Lanes>(loop, std::move(folder));
}

}  // namespace inspan::agent
