// Bounds the connections that a process has accepted, on all its ports, and the bodies that it is reading. When there
// is no room, whoever has the most pays: first strangers, then idle connections, and last requests that are under way.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "base/net/stream.h"

namespace inspan::net {

// One caller may have so many requests under way, and as many idle connections again.
inline constexpr std::size_t kMaxConnectionsPerCaller = 2000;

// An accepted connection's place in the budget. It is a stranger's until `begin_request`. Any thread may use it.
class ConnectionSlot {
 public:
  // It may close other connections to make room. `close` is called only on the thread of `loop`.
  ConnectionSlot(std::string address, int fd, const Loop& loop, Callback close);
  ~ConnectionSlot() { release(); }
  ConnectionSlot(const ConnectionSlot&) = delete;
  ConnectionSlot& operator=(const ConnectionSlot&) = delete;

  // Gives false, and changes nothing, if the caller already has its limit of requests under way.
  bool begin_request(const std::string& caller, std::size_t limit = kMaxConnectionsPerCaller);
  void end_request();

  // The connection is never closed to make room from now on.
  void pin();

  // These must be called before the connection moves to another loop, and before its descriptor is closed.
  void leave_loop();
  void release();

  bool is_open() const { return state_ != State::closed; }

 private:
  friend class ConnectionTable;
  enum class State : std::uint8_t { stranger, idle, busy, pinned, closed };

  std::atomic<State> state_ = State::closed;
  std::string holder_;  // This is a stranger's address, or a caller's name.
  std::size_t limit_ = 0;
  std::int64_t sequence_ = 0;  // It orders slots by when they entered their present state.
  std::list<ConnectionSlot*>::iterator place_;
  int fd_;
  const Loop* loop_;
  Callback close_;
};

// A stream that is, or is carried by, an accepted connection.
class Accepted {
 public:
  virtual ~Accepted() = default;
  virtual ConnectionSlot* slot() = 0;
};

// Gives null for a connection that this process dialled.
ConnectionSlot* slot_of(Stream& stream);

// Lowers the limit on connections that have shown no token, for a program that expects few.
void limit_strangers(std::size_t most);

// For when `accept` finds no free descriptor, because other files have taken more than was left for them.
void close_spare_connections(const Loop& loop);

// Reserves memory for a request's body until the result is dropped. Gives null if there is no room yet.
std::shared_ptr<void> reserve_body(const std::string& holder, bool is_stranger, Bytes size);

}  // namespace inspan::net
