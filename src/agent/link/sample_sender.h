// Sends samples to the server: in batches, or as they are taken while someone watches. Samples are kept until the
// server has stored them.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "agent/link/message_sink.h"
#include "base/os/system.h"

namespace inspan::agent {

// The sender of all attempts' samples, with at most one message in flight. It runs on the event loop.
class SampleSender {
 public:
  explicit SampleSender(MessageSink& server_link) : server_link_(server_link) {}

  // Returns the interval between batches, which the server raises when it is busy.
  Duration pace() const { return pace_; }
  void set_pace(Duration pace) { pace_ = std::max(pace, api::kDefaultSampleInterval); }

  void add(const AttemptKey& key, const Sample& sample);
  void watch(const AttemptKey& key);

  // Sends what is left of an attempt that has ended.
  void flush(const AttemptKey& key);
  bool delivered(const AttemptKey& key) const;
  void forget(const AttemptKey& key) { queues_.erase(key); }

  void on_connected();

  // Handles the server's acknowledgement, and returns the attempts whose samples were in the message.
  std::vector<AttemptKey> on_stored();

 private:
  struct Queue {
    std::vector<Sample> unsent;
    std::vector<Sample> in_flight;
    os::Steady::time_point watched_until;
    bool due = false;
  };

  bool is_slow() const { return pace_ > api::kDefaultSampleInterval; }
  std::size_t batch_size() const { return pace_ / std::chrono::seconds(1); }
  void pump();

  MessageSink& server_link_;
  std::map<AttemptKey, Queue> queues_;
  Duration pace_ = api::kDefaultSampleInterval;
  bool awaiting_answer_ = false;
};

}  // namespace inspan::agent
