// Asynchronous byte streams, and the TCP connector and listener that make them.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/net/address.h"
#include "base/net/loop.h"
#include "base/types/result.h"

namespace inspan::net {

// A connection that belongs to one loop's thread. At most one read and one write may be in flight at a time, and their
// buffers must live until they are done.
class Stream {
 public:
  using Done = std::function<void(Result<std::size_t>)>;

  virtual ~Stream() = default;

  // Reads at least one byte. The end of the stream is reported as an error.
  virtual void read(std::span<char> into, Done done) = 0;
  virtual void write(std::string_view all, Done done) = 0;

  // Half-closes the stream, which tells the other side that we will write no more.
  virtual void end_output() = 0;

  // Closes the stream. A read or write in flight fails.
  virtual void close() = 0;

  // Moves the stream to another loop's thread. No read or write may be in flight.
  virtual void move_to(Loop& loop) = 0;

  // Returns the other side's IP address.
  virtual std::string peer() const = 0;
  virtual bool is_secure() const = 0;
};

using StreamPtr = std::shared_ptr<Stream>;
using Connected = std::function<void(Result<StreamPtr>)>;

// Opens a TCP connection. Every failure is `unavailable`.
void connect(Loop& loop, const Address& address, Connected done);

// A listening TCP socket. Each connection that it accepts takes a slot in the process's connection budget.
class Listener {
 public:
  static Result<std::unique_ptr<Listener>> open(Loop& loop, const Address& address);
  virtual ~Listener() = default;

  // Returns the bound address, with the port that the system chose if port 0 was asked for.
  virtual Address address() const = 0;
  virtual bool on_loopback() const = 0;
  virtual void accept(std::function<void(StreamPtr)> each) = 0;
};

}  // namespace inspan::net
