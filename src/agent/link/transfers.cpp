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

constexpr Duration kSweepInterval = 1h;
constexpr Duration kMinBackoff = 250ms;
constexpr Duration kMaxBackoff = 10s;

// A transfer counts as stuck once its backoff is this long. A server may delete something to make space, so its first
// refusals mean little.
constexpr Duration kStuckBackoff = 2s;
constexpr Duration kStepTimeout = 2min;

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
  const char* failure = nullptr;  // The text with which the task's errors begin, if any.
  bool cancelled = false;
  Duration backoff{};  // The delay before the next try, while the server cannot take the transfer.
  std::string refusal;
};
using TaskPtr = std::shared_ptr<Task>;

// The transfers of one direction, served in round-robin order with one request at a time. So a large transfer holds up
// no small one, memory is bounded, and content that two transfers need is sent once.
struct TransferQueue {
  std::deque<TaskPtr> waiting;
  TaskPtr current;
  os::Steady::time_point step_began_at;
  std::int64_t awaited_id = 0;  // The id of the request that is in flight, or 0.
  DiskThread disk;
};

class QueuedTransfers : public Transfers {
 public:
  QueuedTransfers(net::Loop& loop, std::string folder) : loop_(loop), cache_(std::move(folder)), next_sweep_(loop) {
    sweep();
  }
  ~QueuedTransfers() override { cache_.stop(); }
  QueuedTransfers(const QueuedTransfers&) = delete;
  QueuedTransfers& operator=(const QueuedTransfers&) = delete;

  void on_channel(const net::ChannelPtr& channel) override {
    channel_ = channel;
    channel->on_message = [this, alive = std::weak_ptr(alive_)](std::string_view bytes) {
      if (!alive.expired()) take(bytes);
    };
    for (TransferQueue* queue : {&fetches_, &deliveries_}) {
      std::exchange(queue->awaited_id, 0) != 0 ? requeue_current(*queue) : start_next_step(*queue);
    }
  }

  std::string blob_folder(const std::string& project) const override { return cache_.folder_of(project); }

  void fetch(const AttemptKey& key, const attempt::Job& job, Done done) override {
    std::vector<std::string> bundles = uploads_of(job);
    if (job.saved_folder) bundles.push_back(*job.saved_folder);
    fetches_.disk.post([this, key, folder = job.blob_folder, bundles] { cache_.hold(key, folder, bundles); });
    start(fetches_,
          {key, Transfer::fetch(job, cache_.store_in(job.blob_folder)), std::move(done), "cannot fetch its files"});
  }

  void deliver(const AttemptKey& key, const attempt::Folder& folder, const std::string& outputs, Done done) override {
    start(deliveries_, {key, Transfer::delivery(bundle::Store(folder.outputs()), outputs), std::move(done),
                        "its outputs did not reach the server"});
  }

  void relay(const AttemptKey& key, const std::string& incoming_folder, Done done) override {
    start(fetches_, {key, Transfer::relay(incoming_folder), std::move(done)});
  }

  void deliver_snapshot(const AttemptKey& key, const std::string& store, const std::string& bundle,
                        Done done) override {
    start(deliveries_, {key, Transfer::delivery(bundle::Store(store), bundle), std::move(done)});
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
    if (task->second->backoff >= kStuckBackoff) return task->second->refusal;
    const bool hangs = deliveries_.current && os::Steady::now() - deliveries_.step_began_at > kStepTimeout;
    return hangs ? "the node's disk or the server does not answer" : "";
  }

 private:
  // Wraps work for the loop to call later, so that it is skipped if this object is gone by then.
  net::Callback guarded(net::Callback work) const {
    return [alive = std::weak_ptr(alive_), work = std::move(work)] {
      if (!alive.expired()) work();
    };
  }

  void start(TransferQueue& queue, Task task) {
    cancel(task.key);
    const auto shared = std::make_shared<Task>(std::move(task));
    tasks_[shared->key] = shared;
    queue.waiting.push_back(shared);
    start_next_step(queue);
  }

  void start_next_step(TransferQueue& queue) {
    while (!queue.waiting.empty() && queue.waiting.front()->cancelled) queue.waiting.pop_front();
    if (queue.current || queue.waiting.empty() || !channel_) return;
    queue.current = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    queue.step_began_at = os::Steady::now();
    queue.disk.post([this, &queue, task = queue.current] {
      const auto request = std::make_shared<Result<std::optional<FileRequest>>>(task->transfer->next());
      loop_.post(guarded([this, &queue, request] { send_request(queue, *request); }));
    });
  }

  // Sends the current transfer's request, or finishes the transfer. On a broken connection, the request waits for
  // `on_channel`.
  void send_request(TransferQueue& queue, Result<std::optional<FileRequest>>& request) {
    if (!request) return finish(queue, fail(request.error()));
    if (!*request || queue.current->cancelled) return finish(queue, {});
    (*request)->head.id = queue.awaited_id = ++last_id_;
    (*request)->head.key = queue.current->key;
    channel_->send((*request)->encode());
  }

  void take(std::string_view bytes) {
    Result<FileAnswer> answer = FileAnswer::decode(bytes);
    if (!answer) {
      log::warn("the server sent nonsense about files: {}", answer.error().message);
      return channel_->close();
    }
    TransferQueue& queue = answer->head.id == fetches_.awaited_id ? fetches_ : deliveries_;
    if (queue.awaited_id == 0 || queue.awaited_id != answer->head.id) return;
    queue.awaited_id = 0;
    if (const auto& problem = answer->head.problem) return refused(queue, {problem->kind, printable(problem->message)});
    queue.current->backoff = {};
    queue.current->refusal.clear();
    queue.disk.post([this, &queue, task = queue.current, good = std::move(*answer)] {
      loop_.post(guarded([this, &queue, taken = task->transfer->take(good)] {
        taken ? requeue_current(queue) : finish(queue, taken);
      }));
    });
  }

  void refused(TransferQueue& queue, const Error& error) {
    if (error.kind != ErrorKind::no_space && error.kind != ErrorKind::unavailable) return finish(queue, fail(error));
    const char* preface =
        error.kind == ErrorKind::no_space ? "the server's disk is full: " : "the server has trouble: ";
    if (queue.current->refusal.empty()) {
      queue.current->refusal = (error.message.starts_with("the server") ? "" : preface) + error.message;
      log::warn("the files of attempt {} wait, since {}", to_text(queue.current->key), queue.current->refusal);
    }
    const TaskPtr task = std::move(queue.current);
    task->backoff = std::clamp(task->backoff * 2, kMinBackoff, kMaxBackoff);
    loop_.after(task->backoff, guarded([this, &queue, task] {
                  queue.waiting.push_back(task);
                  start_next_step(queue);
                }));
    start_next_step(queue);
  }

  void requeue_current(TransferQueue& queue) {
    queue.waiting.push_back(std::move(queue.current));
    start_next_step(queue);
  }

  void finish(TransferQueue& queue, const Result<>& outcome) {
    const TaskPtr task = std::move(queue.current);
    start_next_step(queue);
    if (task->cancelled) return;
    tasks_.erase(task->key);
    task->done(outcome.map_error([&](const Error& error) {
      if (task->failure == nullptr) return error;
      const char* cause = error.kind == ErrorKind::no_space ? "the node's disk is full: " : "";
      return Error{error.kind, fmt::format("{}: {}{}", task->failure, cause, error.message)};
    }));
  }

  void sweep() {
    sweeper_.post([this] {
      cache_.expire();
      loop_.post(guarded([this] { fetches_.disk.post([this] { cache_.make_room({}); }); }));
    });
    next_sweep_.set(kSweepInterval, [this] { sweep(); });
  }

  net::Loop& loop_;
  UploadCache cache_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  net::ChannelPtr channel_;
  std::int64_t last_id_ = 0;
  std::map<AttemptKey, TaskPtr> tasks_;
  net::Timer next_sweep_;
  // These members come last, so that their threads end before the rest is destroyed.
  TransferQueue fetches_;
  TransferQueue deliveries_;
  DiskThread sweeper_;
};

}  // namespace

std::unique_ptr<Transfers> Transfers::make(net::Loop& loop, std::string folder) {
  return std::make_unique<QueuedTransfers>(loop, std::move(folder));
}

}  // namespace inspan::agent
