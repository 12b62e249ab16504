// What the agent's tests share: an event loop to wait on, a disk that hangs, and a stand-in for the server's link.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "agent/disk/blocking_queue.h"
#include "agent/link/message_sink.h"
#include "unit/scratch.h"

namespace inspan::agent {

class OnLoop : public InScratchFolder {
 protected:
  // Runs the loop until the condition holds. Returns false if it still does not after half a minute.
  [[nodiscard]] bool eventually(const std::function<bool()>& condition) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    net::Timer wake(loop);
    bool holds = false;
    loop.run_until([&] {
      wake.set(std::chrono::milliseconds(5), [] {});
      holds = condition();
      return holds || std::chrono::steady_clock::now() > deadline;
    });
    return holds;
  }

  // Runs the loop until every task that is in the queue now has finished, with its `done`.
  void drain(BlockingQueue& queue) {
    const auto is_drained = std::make_shared<bool>();
    queue.post([] {}, [is_drained] { *is_drained = true; });
    ASSERT_TRUE(eventually([&] { return *is_drained; }));
  }

  net::Loop loop;
};

// A disk whose calls block until it is released or destroyed.
class HungDisk {
 public:
  // Returns a call to the disk, which may outlive this object.
  net::Callback call() const {
    return [released = released_] { released.wait(); };
  }

  void release() { release_.set_value(); }

 private:
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future();
};

// A link that keeps what is sent to the server.
struct RecordingLink final : MessageSink {
  struct Sent {
    api::FromAgent message;
    std::string bytes;
  };

  bool connected() const override { return is_connected; }

  void send(const char* /*channel*/, api::FromAgent message, std::string_view bytes) override {
    if (is_connected) sent.push_back({std::move(message), std::string(bytes)});
  }

  std::vector<Sent> take() { return std::exchange(sent, {}); }

  bool is_connected = true;
  std::vector<Sent> sent;
};

}  // namespace inspan::agent
