// The receive buffer of a session: data frames that have arrived and have not been passed on yet, in their order of
// arrival.
#pragma once

#include <deque>

#include "protocol/session/wire.h"

namespace inspan::session {

class Inbox {
 public:
  // Queues a frame. Returns false, and keeps nothing, if the sender has exceeded the flow-control window.
  bool put(Frame data) {
    if (size_ >= kWindow + kMaxPieceBytes || pieces_.size() > kWindow + kMaxPieceBytes) return false;
    size_ += data.bytes.size();
    pieces_.push_back(std::move(data));
    return true;
  }

  bool empty() const { return pieces_.empty(); }

  // Returns the oldest frame. The reference stays valid while more frames are put.
  const Frame& front() const { return pieces_.front(); }

  // Drops `count` bytes from the front frame, and removes that frame once it is empty.
  void drop(std::size_t count) {
    size_ -= count;
    if (pieces_.front().bytes.erase(0, count).empty()) pieces_.pop_front();
  }

 private:
  std::deque<Frame> pieces_;
  std::size_t size_ = 0;
};

}  // namespace inspan::session
