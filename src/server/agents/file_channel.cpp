#include "server/agents/file_channel.h"

#include <deque>
#include <map>
#include <memory>

#include "base/os/log.h"
#include "core/control/recovery/snapshots.h"
#include "protocol/api/files.h"
#include "protocol/bundle/receiver.h"
#include "server/store/runs.h"
#include "server/workers/cleanup.h"
#include "server/workers/file_store.h"

namespace inspan::server {
namespace {

using Request = api::FileMessage<api::FileRequest>;
using Answer = api::FileMessage<api::FileAnswer>;

constexpr std::size_t kMaxDeliveries = 1024;

// Turns a failure of the server's own into `unavailable`, after which the agent retries.
Error as_retryable(const Error& error) {
  const bool is_ours = error.kind == ErrorKind::failed || error.kind == ErrorKind::damaged;
  return as_server_disk_full({is_ours ? ErrorKind::unavailable : error.kind, error.message});
}

// Answers one agent's file requests. Only one of the FileStore's threads uses it at a time.
class FileRequestHandler {
 public:
  FileRequestHandler(const FileAccess& files, std::string node) : files_(files), node_(std::move(node)) {}

  std::string answer(store::Database& state, const Request& request) {
    Answer answer{{.id = request.head.id}};
    if (const Result<> filled = try_to_fill(state, request, answer); !filled) {
      deliveries_.erase(request.head.key);
      answer.head.problem = api::Problem{filled.error().kind, filled.error().message};
    }
    return answer.encode();
  }

 private:
  // An attempt's outputs that are partly received.
  struct Delivery {
    std::string outputs;
    bundle::Receiver receiver;
  };

  // One request that throws must not end the server, so the agent is told to try it again.
  Result<> try_to_fill(store::Database& state, const Request& request, Answer& answer) {
    try {
      return fill(state, request, answer);
    } catch (const std::exception& error) {
      log::warn("a file request of {} failed: {}", node_, error.what());
      return fail(ErrorKind::unavailable, "the server could not answer; its log says why");
    }
  }

  Result<> fill(store::Database& state, const Request& request, Answer& answer) {
    const AttemptKey& key = request.head.key;
    // The flag is read before the attempt, since the resume that ends the pause also stores the attempts that it
    // adopts.
    const bool is_paused = files_.status.paused;
    INSPAN_TRY(attempt, store::find_attempt(state, key).map_error(as_retryable));
    if (!attempt && is_paused) return fail(ErrorKind::unavailable, "the cluster is paused after a restore");
    if (!attempt || attempt->node != node_) return fail(ErrorKind::forbidden, "the attempt is not this node's");
    if (!attempt->live() && (!request.head.outputs || attempt->progress.ending->outputs != request.head.outputs)) {
      return fail(ErrorKind::conflict, "the server has already recorded the attempt's end");
    }
    INSPAN_TRY(run, store::load_run(state, key.run).map_error(as_retryable));
    const Submission& submission = *run.submission;
    FileStore& file_store = files_.file_store;
    if (request.head.outputs) {
      // A task that lists no outputs may still have its working folder saved.
      if (submission.spec.service) return fail(ErrorKind::invalid, "the run has no outputs");
      Result<std::vector<std::string>> wanted = receive(submission, request).map_error(as_retryable);
      if (!wanted && wanted.error().kind == ErrorKind::no_space) drop_spare_state(run);
      if (!wanted) return fail(wanted.error());
      answer.head.wanted = std::move(*wanted);
    } else if (request.head.saved && !submission.spec.dev) {
      if (!control::snapshot_bundles(run.state).contains(*request.head.saved))
        return fail(ErrorKind::forbidden, "that is none of the run's snapshots");
      // Only damage or loss may make the run give this snapshot up.
      const auto retry_if_passing = [](const Error& error) {
        return error.kind == ErrorKind::failed ? as_retryable(error) : error;
      };
      INSPAN_TRY(batch,
                 file_store.read(files_.store.outputs(submission.project), {*request.head.saved}, request.head.wanted)
                     .map_error(retry_if_passing));
      answer.batch = std::move(batch);
    } else if (request.head.saved) {
      INSPAN_TRY(earlier, store::previous_dev_attempts(state, submission).map_error(as_retryable));
      if (!earlier.saved || earlier.saved->progress.ending->outputs != request.head.saved)
        return fail(ErrorKind::forbidden, "that is not the run's working folder");
      INSPAN_TRY(batch,
                 file_store.read(files_.store.outputs(submission.project), {*request.head.saved}, request.head.wanted));
      answer.batch = std::move(batch);
    } else {
      INSPAN_TRY(batch, file_store.read(files_.store.uploads(submission.project), bundles_of(submission.origin.uploads),
                                        request.head.wanted));
      answer.batch = std::move(batch);
    }
    return {};
  }

  // A run's new files are worth more than the copy that it keeps in case of damage.
  void drop_spare_state(const Run& run) const {
    if (!run.state.recovery || run.state.recovery->saved.size() < 2) return;
    const auto drop = [id = run.id()](Step& step) {
      control::make_room_for_snapshot(step.state, id);
      return Result<>();
    };
    files_.janitor.post(
        {[drop](CleanupContext& cleanup) { return cleanup.commit(drop); }, [](const Result<>& /*unused*/) {}});
  }

  // Returns the project's store of outputs, held to the user's quota. A refusal asks the janitor to make room, which it
  // may have done by the time that the node retries.
  bundle::Store metered_store_for(const Submission& submission) const {
    const std::string store_name = store::outputs_store_name(submission.project);
    bundle::QuotaHooks meter = files_.budget.meter_for(store_name, submission.user);
    meter.admit = [&janitor = files_.janitor, user = submission.user, admit = meter.admit](Bytes wanted) {
      Result<> admitted = admit(wanted);
      if (!admitted) janitor.make_room(user, wanted, [] {});
      return admitted;
    };
    return files_.store.files(store_name).with_quota(std::move(meter));
  }

  Result<std::vector<std::string>> receive(const Submission& submission, const Request& request) {
    const std::string& outputs = *request.head.outputs;
    if (!bundle::is_hash(outputs)) return fail(ErrorKind::invalid, "the outputs' name is not a hash");
    const bundle::Store store = metered_store_for(submission);
    auto delivery = deliveries_.find(request.head.key);
    if (delivery != deliveries_.end() && delivery->second.outputs == outputs && !request.batch.empty()) {
      INSPAN_CHECK(delivery->second.receiver.take(request.batch));
    } else {
      // A delivery that is dropped here only starts again, from what the store already has.
      if (deliveries_.size() >= kMaxDeliveries) deliveries_.erase(deliveries_.begin());
      Delivery fresh{outputs, bundle::Receiver::of_outputs(store, outputs, files_.settings.max_outputs)};
      delivery = deliveries_.insert_or_assign(request.head.key, std::move(fresh)).first;
    }
    files_.budget.pins.add({store.name(), outputs, to_text(request.head.key), submission.user});
    INSPAN_TRY(wanted, delivery->second.receiver.wanted());
    if (wanted.empty()) deliveries_.erase(delivery);
    return wanted;
  }

  const FileAccess& files_;
  std::string node_;
  std::map<AttemptKey, Delivery> deliveries_;
};

// Passes a channel's requests, one at a time, from the event loop to the FileStore's threads. The channel's callbacks
// own it.
class FileChannelServer : public std::enable_shared_from_this<FileChannelServer> {
 public:
  FileChannelServer(net::Loop& loop, const FileAccess& files, const std::string& node, const net::ChannelPtr& channel)
      : loop_(loop), file_store_(files.file_store), node_(node), channel_(channel), handler_(files, node) {}

  void take(std::string_view bytes) {
    Result<Request> request = Request::decode(bytes);
    if (!request) return hang_up(request.error());
    waiting_.push_back(std::move(*request));
    process_next();
  }

  void process_next() {
    const net::ChannelPtr channel = channel_.lock();
    if (!channel) return;
    if (!busy_ && !waiting_.empty() && channel->backlog() == 0) {
      busy_ = true;
      file_store_.post([self = shared_from_this(), request = std::move(waiting_.front())](store::Database& state) {
        self->loop_.post([self, answer = self->handler_.answer(state, request)] { self->send(answer); });
      });
      waiting_.pop_front();
    }
    waiting_.empty() ? channel->resume() : channel->pause();
  }

 private:
  // Closes the channel, and so the link: the link's owner takes the end of a channel as the end of the link.
  void hang_up(const Error& error) {
    log::warn("the agent of {} sent nonsense: {}", node_, error.message);
    const net::ChannelPtr channel = channel_.lock();
    channel->close();
    if (channel->on_closed) channel->on_closed();
  }

  void send(const std::string& answer) {
    busy_ = false;
    if (const net::ChannelPtr channel = channel_.lock()) channel->send(answer);
    process_next();
  }

  net::Loop& loop_;
  FileStore& file_store_;
  std::string node_;
  std::weak_ptr<net::Channel> channel_;
  FileRequestHandler handler_;
  std::deque<Request> waiting_;
  bool busy_ = false;
};

}  // namespace

void serve_file_channel(net::Loop& loop, const FileAccess& files, const std::string& node,
                        const net::ChannelPtr& channel) {
  const auto channel_server = std::make_shared<FileChannelServer>(loop, files, node, channel);
  channel->on_message = [channel_server](std::string_view bytes) { channel_server->take(bytes); };
  channel->on_drained = [channel_server] { channel_server->process_next(); };
}

}  // namespace inspan::server
