// Process-wide limits on accepted connections, over all ports, and on the memory of request bodies that are being read.
// When there is no room for a new connection, one is evicted from the holder that has the most: first anonymous
// connections (those that have shown no token), then idle ones, and last those with a request in flight.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "base/net/stream.h"

namespace inspan::net {

// One caller may have this many requests in flight, and as many idle connections besides.
inline constexpr std::size_t kMaxConnectionsPerCaller = 2000;

// An accepted connection's entry in the budget. The connection's stream owns it, and any thread may use it. The
// connection counts as anonymous until the first `begin_request`.
class ConnectionSlot {
 public:
  // Takes a slot, which may evict other connections to make room. `close` is called only on the thread of `loop`.
  ConnectionSlot(std::string address, int fd, const Loop& loop, Callback close);
  ~ConnectionSlot() { release(); }
  ConnectionSlot(const ConnectionSlot&) = delete;
  ConnectionSlot& operator=(const ConnectionSlot&) = delete;

  // Counts the connection as busy for `caller`. Returns false, and changes nothing, if the caller already has `limit`
  // requests in flight.
  bool begin_request(const std::string& caller, std::size_t limit = kMaxConnectionsPerCaller);
  void end_request();

  // Exempts the connection from eviction from now on.
  void pin();

  // Call `leave_loop` before the connection moves to another loop, and `release` before its descriptor is closed.
  void leave_loop();
  void release();

  bool is_open() const { return state_ != State::closed; }

 private:
  friend class ConnectionTable;
  enum class State : std::uint8_t { anonymous, idle, busy, pinned, closed };

  std::atomic<State> state_ = State::closed;
  std::string holder_;  // The address of an anonymous peer, or else the caller's name.
  std::size_t limit_ = 0;
  std::int64_t sequence_ = 0;  // Orders the slots by when they entered their present state.
  std::list<ConnectionSlot*>::iterator place_;
  int fd_;
  const Loop* loop_;
  Callback close_;
};

// The interface of a stream that is an accepted connection, or that is layered on one as TLS is.
class AcceptedStream {
 public:
  virtual ~AcceptedStream() = default;
  virtual ConnectionSlot* slot() = 0;
};

// Returns a stream's slot, or null for a connection that this process dialled.
ConnectionSlot* slot_of(Stream& stream);

// Lowers the limit on connections that have shown no token, for a program that expects few of them.
void limit_anonymous_connections(std::size_t max_connections);

// Evicts a few anonymous or idle connections. A listener calls this when `accept` finds no free descriptor, which
// happens when other files have taken more descriptors than were set aside for them.
void close_spare_connections(const Loop& loop);

// Reserves memory for a request's body until the returned pointer is dropped. Returns null if there is no room yet.
std::shared_ptr<void> reserve_body(const std::string& holder, bool is_anonymous, Bytes size);

}  // namespace inspan::net
