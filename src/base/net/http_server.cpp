#include "base/net/http_server.h"

#include <optional>
#include <utility>

#include "base/net/connection_budget.h"
#include "base/net/http_wire.h"

namespace inspan::net {
namespace {

// A new connection has this long to send the headers of its first request.
constexpr Duration kFirstHeadersTimeout = std::chrono::seconds(20);
// A client has this long to begin another request, to send a body, or to read a response.
constexpr Duration kClientTimeout = std::chrono::minutes(2);
constexpr Duration kLinger = std::chrono::seconds(2);
constexpr Duration kBodyRetryInterval = std::chrono::milliseconds(50);
constexpr Bytes kLargeResponseBytes = kKilobyte * 8;

// The server's side of one connection, which handles one request at a time. Its pending callbacks keep it alive.
class HttpConnection final : public Reply::Connection, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(Loop& loop, Upgraded connection, Handler handler, const Hijacker& hijacker)
      : loop_(loop),
        slot_(slot_of(*connection.stream)),
        peer_(connection.stream->peer()),
        wire_(std::make_shared<HttpWire>(std::move(connection.stream), std::move(connection.early_bytes),
                                         hijacker.should_hijack)),
        handler_(std::move(handler)),
        on_hijack_(hijacker.take),
        timeout_(loop) {}

  void read() {
    if (slot_ != nullptr) slot_->end_request();
    close_after(request_number_ == 0 ? kFirstHeadersTimeout : kClientTimeout);
    wire_->read_request(
        [self = shared_from_this()](Result<IncomingMessage> incoming) { self->handle(std::move(incoming)); });
  }

  const std::string& peer() const override { return peer_; }
  bool is_open() const override { return slot_ == nullptr || slot_->is_open(); }

  void keep_until_sent(std::shared_ptr<void> held) override {
    loop_.post([self = shared_from_this(), held = std::move(held)] { self->unsent_ = held; });
  }

  void read_body(Sender sender, Reply::TakeBody take) override {
    loop_.post([self = shared_from_this(), sender = std::move(sender), take = std::move(take)] {
      self->begin_body(sender, take);
    });
  }

 private:
  void close_after(Duration delay) {
    timeout_.set(delay, [this] { wire_->close(); });
  }

  void handle(Result<IncomingMessage> incoming) {
    timeout_.cancel();
    if (!incoming && incoming.error().kind == ErrorKind::unavailable) return;
    if (incoming && incoming->hijacked) return on_hijack_(wire_->upgrade());
    keep_alive_ = incoming && incoming->keep_alive && incoming->method != "HEAD";
    const auto deliver = [self = shared_from_this(), request_number = request_number_](
                             Response response, std::function<void(Upgraded)> take) {
      self->loop_.post([self, request_number, response = std::move(response), take = std::move(take)]() mutable {
        if (self->request_number_ == request_number) self->write(std::move(response), std::move(take));
      });
    };
    Reply reply(deliver, shared_from_this());
    if (!incoming) return handler_(fail(incoming.error()), std::move(reply));
    body_ = std::move(incoming->body);
    unread_body_ = incoming->unread_body;
    Result<Target> target = parse_target(incoming->target);
    if (!target) return handler_(fail(target.error()), std::move(reply));
    handler_(Request{std::move(incoming->method), std::move(*target), std::move(incoming->headers), ""},
             std::move(reply));
  }

  void begin_body(const Sender& sender, const Reply::TakeBody& take) {
    if (!sender.name.empty() && slot_ != nullptr && !slot_->begin_request(sender.name)) {
      return take(fail(ErrorKind::unavailable, "{} already has {} requests and sessions under way, which is the limit",
                       sender.name, kMaxConnectionsPerCaller));
    }
    is_agent_ = sender.is_agent;
    if (!unread_body_) return take(std::exchange(body_, {}));
    close_after(kClientTimeout);
    read_body_once_there_is_room(sender, take);
  }

  void read_body_once_there_is_room(const Sender& sender, const Reply::TakeBody& take) {
    if (!is_open()) return;
    const bool is_anonymous = sender.name.empty();
    body_reservation_ = reserve_body(is_anonymous ? peer_ : sender.name, is_anonymous, *unread_body_);
    if (!body_reservation_) {
      return loop_.after(kBodyRetryInterval, [self = shared_from_this(), sender, take] {
        self->read_body_once_there_is_room(sender, take);
      });
    }
    wire_->read_body([self = shared_from_this(), take](Result<IncomingMessage> whole) {
      self->timeout_.cancel();
      if (!whole && whole.error().kind == ErrorKind::unavailable) return;
      if (!whole) return take(fail(whole.error()));
      self->unread_body_.reset();
      take(std::move(whole->body));
    });
  }

  void write(Response response, std::function<void(Upgraded)> take) {
    ++request_number_;
    body_reservation_.reset();
    keep_alive_ &= !unread_body_;
    if (!keep_alive_ && !take) response.headers["connection"] = "close";
    if (take && is_agent_ && slot_ != nullptr) slot_->pin();
    close_after(kClientTimeout);
    wire_->write_response(response, [self = shared_from_this(), take = std::move(take),
                                     unsent = std::move(unsent_)](const Result<std::size_t>& sent) {
      self->timeout_.cancel();
      if (!sent) return;
      if (take) return take(self->wire_->upgrade());
      self->keep_alive_ ? self->read() : self->linger();
    });
  }

  // Does a lingering close: it discards input for a while before it closes, so that no TCP reset destroys the last
  // response.
  void linger() {
    if (slot_ != nullptr) slot_->end_request();
    wire_->end_output();
    wire_->discard_input();
    loop_.after(kLinger, [wire = std::weak_ptr(wire_)] {
      if (const auto open = wire.lock()) open->close();
    });
  }

  Loop& loop_;
  ConnectionSlot* slot_;  // Owned by the wire's stream.
  const std::string peer_;
  std::shared_ptr<HttpWire> wire_;
  Handler handler_;
  std::function<void(Upgraded)> on_hijack_;
  Timer timeout_;
  // The number of responses so far. A Reply to an earlier request is ignored.
  std::uint64_t request_number_ = 0;

  // These fields describe the request in flight.
  bool keep_alive_ = false;
  bool is_agent_ = false;
  std::string body_;
  std::optional<Bytes> unread_body_;
  std::shared_ptr<void> body_reservation_;
  std::shared_ptr<void> unsent_;
};

}  // namespace

void Reply::send(Response response) const {
  if (const Bytes size{std::ssize(response.body)}; meter_ && size >= kLargeResponseBytes)
    connection_->keep_until_sent(meter_(size));
  deliver_(std::move(response), nullptr);
}

Handler with_bodies(Handler handler) {
  return [handler = std::move(handler)](Result<Request> request, const Reply& reply) {
    if (!request) return handler(std::move(request), reply);
    reply.connection().read_body({}, [handler, head = std::move(*request), reply](Result<std::string> body) mutable {
      if (!body) return handler(fail(body.error()), reply);
      head.body = std::move(*body);
      handler(std::move(head), reply);
    });
  };
}

void serve_http(Loop& loop, Upgraded connection, const Handler& handler, const Hijacker& hijacker) {
  std::make_shared<HttpConnection>(loop, std::move(connection), handler, hijacker)->read();
}

}  // namespace inspan::net
