// Connections as streams of bytes, and how they are made.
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

// At most one read and one write are under way at a time, and their buffers must live until they are done.
class Stream {
 public:
  using Done = std::function<void(Result<std::size_t>)>;

  virtual ~Stream() = default;

  // Some bytes. The other side's closing is an error.
  virtual void read(std::span<char> into, Done done) = 0;
  virtual void write(std::string_view all, Done done) = 0;

  // Tells the other side that we will write no more.
  virtual void end_output() = 0;

  // What is under way fails.
  virtual void close() = 0;

  // From now on it belongs to that loop's thread. Nothing may be under way.
  virtual void move_to(Loop& loop) = 0;

  // The other side's IP address.
  virtual std::string peer() const = 0;
  virtual bool is_secure() const = 0;
};

using StreamPtr = std::shared_ptr<Stream>;
using Connected = std::function<void(Result<StreamPtr>)>;

// Failures are `unavailable`.
void connect(Loop& loop, const Address& address, Connected done);

class Listener {
 public:
  static Result<std::unique_ptr<Listener>> open(Loop& loop, const Address& address);
  virtual ~Listener() = default;

  // With the port that the system chose, if 0 was asked for.
  virtual Address address() const = 0;
  virtual bool on_loopback() const = 0;
  virtual void accept(std::function<void(StreamPtr)> each) = 0;
};

}  // namespace inspan::net
