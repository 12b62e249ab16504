// Serves HTTP/1.1 on one connection. A request's body is read only once its handler has seen the headers and asks for
// the body.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/net/http.h"

namespace inspan::net {

// The holder whose budget of connections and bodies a request counts against. See base/net/connection_budget.h.
struct Sender {
  std::string name;       // Empty for an anonymous sender, who is known only by address.
  bool is_agent = false;  // An agent's upgraded connection is never evicted.
};

// The handle through which one request is answered. It can be copied, and used from any thread; only the first response
// counts.
class Reply {
 public:
  using Deliver = std::function<void(Response, std::function<void(Upgraded)>)>;
  using TakeBody = std::function<void(Result<std::string>)>;

  // Accounts for a large response. It is called with the response's size, and its result is kept until the response has
  // been written to the client.
  using ResponseMeter = std::function<std::shared_ptr<void>(Bytes)>;

  // The connection that the request arrived on.
  class Connection {
   public:
    virtual ~Connection() = default;
    virtual const std::string& peer() const = 0;
    virtual bool is_open() const = 0;

    // Counts the request as the sender's, and calls `take` on the loop's thread with the whole body. The error is
    // `unavailable` if the sender has too many requests in flight. If the connection breaks, `take` is not called.
    virtual void read_body(Sender sender, TakeBody take) = 0;

    // Keeps `held` alive until the next response has been written.
    virtual void keep_until_sent(std::shared_ptr<void> held) = 0;
  };

  explicit Reply(Deliver deliver, std::shared_ptr<Connection> connection = nullptr)
      : deliver_(std::move(deliver)), connection_(std::move(connection)) {}

  void send(Response response) const;
  void set_meter(ResponseMeter meter) { meter_ = std::move(meter); }

  // Responds with 101, and then hands the connection to `take` on the loop's thread.
  void upgrade(const std::string& protocol, std::function<void(Upgraded)> take) const {
    deliver_({101, {{"connection", "upgrade"}, {"upgrade", protocol}}, ""}, std::move(take));
  }

  // Returns the request's connection. Only a Reply that `serve_http` has made has one.
  Connection& connection() const { return *connection_; }

 private:
  Deliver deliver_;
  std::shared_ptr<Connection> connection_;
  ResponseMeter meter_;
};

// Handles a request, on the loop's thread, before its body has been read. A malformed request arrives as an error, and
// must be answered like any other.
using Handler = std::function<void(Result<Request>, Reply)>;

// Wraps a handler so that it gets each request with its body already read. This suits a port that takes no token.
Handler with_bodies(Handler handler);

// Lets other code take over (hijack) a connection. At the first request for which `should_hijack` is true, `take` gets
// the connection with that request still unread.
struct Hijacker {
  HijackPredicate should_hijack;
  std::function<void(Upgraded)> take;
};

// Serves requests until the connection closes, is upgraded or is hijacked. It returns at once, and the work goes on in
// the loop.
void serve_http(Loop& loop, Upgraded connection, const Handler& handler, const Hijacker& hijacker = {});

}  // namespace inspan::net
