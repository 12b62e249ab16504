// Copies attempts' logs to the server, one piece of each in round-robin order, and deletes the segments that the server
// has stored.
#pragma once

#include <deque>
#include <map>

#include "agent/disk/blocking_queue.h"
#include "agent/link/message_sink.h"
#include "protocol/logs/segments.h"

namespace inspan::agent {

// The sender of all logs on the node. The Agent owns it, and calls it on the event loop.
class LogSender {
 public:
  struct SendStatus {
    // The position up to which the server has stored the log.
    std::int64_t stored = 0;
    bool is_refused = false;  // The server has sent the last piece back.
  };

  LogSender(MessageSink& server_link, BlockingQueue& disk) : server_link_(server_link), disk_(disk) {}

  // Sends whatever is new in the attempt's log, which may have grown.
  void wake(const AttemptKey& key, const std::string& folder);
  void forget(const AttemptKey& key) { logs_.erase(key); }
  bool delivered(const AttemptKey& key) const;
  SendStatus send_status(const AttemptKey& key) const;

  void on_connected();
  void on_stored(const api::LogAck& stored);

 private:
  struct Log {
    logs::Segments segments;
    std::int64_t sent = 0;
    std::int64_t stored = 0;
    bool queued = false;
    bool has_old_segments = false;
    int in_flight = 0;
    // A refused log sends one small piece at a time, which does not count against the limit on pieces in flight.
    bool is_refused = false;
  };

  void queue(const AttemptKey& key, Log& log);
  void pump();
  bool send_piece(const AttemptKey& key, Log& log);

  MessageSink& server_link_;
  BlockingQueue& disk_;
  std::map<AttemptKey, Log> logs_;
  std::deque<AttemptKey> round_robin_;
};

}  // namespace inspan::agent
