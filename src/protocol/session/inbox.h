// Data that has come from the other end of a session and is not yet passed on, in the order that it came.
#pragma once

#include <deque>

#include "protocol/session/wire.h"

namespace inspan::session {

class Inbox {
 public:
  // Gives false, and keeps nothing, if the sender has not kept to the window.
  bool put(Frame data) {
    if (size_ >= kWindow + kLargestPiece || pieces_.size() > kWindow + kLargestPiece) return false;
    size_ += data.bytes.size();
    pieces_.push_back(std::move(data));
    return true;
  }

  bool empty() const { return pieces_.empty(); }

  // It stays in place while more is put.
  const Frame& front() const { return pieces_.front(); }

  // The first so many bytes of the front piece, which goes once it has none left.
  void drop(std::size_t count) {
    size_ -= count;
    if (pieces_.front().bytes.erase(0, count).empty()) pieces_.pop_front();
  }

 private:
  std::deque<Frame> pieces_;
  std::size_t size_ = 0;
};

}  // namespace inspan::session
