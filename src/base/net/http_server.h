// Serves HTTP on one connection. A request's body is read only once its handler has seen the headers and asks for it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/net/http.h"

namespace inspan::net {

// Whose budget of connections and bodies a request counts against.
struct Sender {
  std::string name;       // It is empty for a stranger, who is known only by address.
  bool is_agent = false;  // An agent's upgraded connection is never closed to make room.
};

// Answers one request. It can be copied, and used from any thread; only the first answer counts.
class Reply {
 public:
  using Deliver = std::function<void(Response, std::function<void(Upgraded)>)>;
  using TakeBody = std::function<void(Result<std::string>)>;

  // It is called with the size of a large answer, and its result is kept until the other side has taken that answer.
  using Meter = std::function<std::shared_ptr<void>(Bytes)>;

  class Connection {
   public:
    virtual ~Connection() = default;
    virtual const std::string& peer() const = 0;
    virtual bool is_open() const = 0;

    // Counts the request as the sender's, and calls `take` on the loop's thread with the whole body. The error is
    // `unavailable` if the sender has too many requests under way. If the connection breaks, `take` is not called.
    virtual void read_body(Sender sender, TakeBody take) = 0;

    // Keeps `held` until the other side has taken the next answer.
    virtual void keep_until_sent(std::shared_ptr<void> held) = 0;
  };

  explicit Reply(Deliver deliver, std::shared_ptr<Connection> connection = nullptr)
      : deliver_(std::move(deliver)), connection_(std::move(connection)) {}

  void send(Response response) const;
  void set_meter(Meter meter) { meter_ = std::move(meter); }

  // Answers 101, and then hands the connection over on the loop's thread.
  void upgrade(const std::string& protocol, std::function<void(Upgraded)> take) const {
    deliver_({101, {{"connection", "upgrade"}, {"upgrade", protocol}}, ""}, std::move(take));
  }

  // Only a reply that `serve_http` has made has one.
  Connection& connection() const { return *connection_; }

 private:
  Deliver deliver_;
  std::shared_ptr<Connection> connection_;
  Meter meter_;
};

// Called on the loop's thread, with a request that has no body yet. What is not a valid request arrives as an error, to
// be answered like any other.
using Handler = std::function<void(Result<Request>, Reply)>;

// For a port that takes no token: `handler` gets each request with its body.
Handler with_bodies(Handler handler);

// Gets the connection from a request that it claims on, with that request unread.
struct Detour {
  Claims claims;
  std::function<void(Upgraded)> take;
};

void serve_http(Loop& loop, Upgraded connection, const Handler& handler, const Detour& detour = {});

}  // namespace inspan::net
