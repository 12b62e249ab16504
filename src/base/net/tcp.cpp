// The TCP implementation of base/net/stream.h and base/net/local_peer.h, on Boost.Asio.
#include <optional>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/write.hpp>

#include "base/net/connection_budget.h"
#include "base/net/local_peer.h"
#include "base/net/stream.h"
#include "base/os/socket_owner.h"

namespace inspan::net {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr Duration kConnectTimeout = std::chrono::seconds(10);
constexpr Duration kPauseAfterFailure = std::chrono::milliseconds(20);
// Connections are accepted in batches. If a busy loop accepted only one in each round, authenticated callers would wait
// in the kernel's backlog behind anonymous ones. The batch is no larger than the least room that the budget has for
// anonymous connections, so that no new connection is evicted before it has been read.
constexpr int kAcceptedAtOnce = 16;

class TcpStream final : public Stream, public AcceptedStream {
 public:
  explicit TcpStream(tcp::socket socket) : socket_(std::move(socket)) {
    error_code ignored;
    std::ignore = socket_.set_option(tcp::no_delay(true), ignored);
  }

  void join_budget(const Loop& loop) {
    slot_.emplace(peer(), socket_.native_handle(), loop, [this] { close_socket(); });
  }

  int descriptor() { return socket_.native_handle(); }
  ConnectionSlot* slot() override { return slot_ ? &*slot_ : nullptr; }

  void read(std::span<char> into, Done done) override {
    socket_.async_read_some(asio::buffer(into.data(), into.size()), Completion{std::move(done)});
  }

  void write(std::string_view all, Done done) override {
    asio::async_write(socket_, asio::buffer(all), Completion{std::move(done)});
  }

  void end_output() override {
    error_code ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
  }

  void close() override {
    if (slot_) slot_->release();
    close_socket();
  }

  void move_to(Loop& loop) override {
    error_code failure;
    const tcp protocol = socket_.local_endpoint(failure).protocol();
    if (slot_) failure ? slot_->release() : slot_->leave_loop();
    tcp::socket moved(loop.context());
    if (!failure) std::ignore = moved.assign(protocol, socket_.release(failure), failure);
    socket_ = std::move(moved);
  }

  std::string peer() const override {
    error_code ignored;
    return socket_.remote_endpoint(ignored).address().to_string();
  }

  bool is_secure() const override { return false; }

 private:
  struct Completion {
    Done done;

    void operator()(const error_code& failure, std::size_t count) const {
      if (!failure) return done(count);
      done(fail(ErrorKind::unavailable, "{}", failure == asio::error::eof ? "connection closed" : failure.message()));
    }
  };

  void close_socket() {
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  tcp::socket socket_;
  // Declared after the socket, so that it is released before the socket is closed.
  std::optional<ConnectionSlot> slot_;
};

class TcpListener final : public Listener {
 public:
  TcpListener(Loop& loop, tcp::acceptor acceptor) : loop_(loop), acceptor_(std::move(acceptor)), pause_(loop) {
    acceptor_.non_blocking(true);
  }

  Address address() const override {
    return {acceptor_.local_endpoint().address().to_string(), acceptor_.local_endpoint().port()};
  }

  bool on_loopback() const override { return acceptor_.local_endpoint().address().is_loopback(); }

  void accept(std::function<void(StreamPtr)> each) override {
    acceptor_.async_accept(
        [this, alive = std::weak_ptr(alive_), each = std::move(each)](const error_code& failure, tcp::socket socket) {
          if (alive.expired()) return;
          if (failure == asio::error::no_descriptors) close_spare_connections(loop_);
          if (failure) return pause_.set(kPauseAfterFailure, [this, each] { accept(each); });
          each(admit(std::move(socket)));
          for (int count = 1; count < kAcceptedAtOnce; ++count) {
            error_code none_waits;
            tcp::socket next = acceptor_.accept(none_waits);
            if (none_waits) break;
            each(admit(std::move(next)));
          }
          accept(each);
        });
  }

 private:
  StreamPtr admit(tcp::socket socket) {
    auto stream = std::make_shared<TcpStream>(std::move(socket));
    stream->join_budget(loop_);
    return stream;
  }

  Loop& loop_;
  tcp::acceptor acceptor_;
  Timer pause_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

// One outgoing connection attempt: resolving the name, connecting, and the timeout on both.
struct Connector : std::enable_shared_from_this<Connector> {
  Connector(Loop& loop, Connected on_done)
      : resolver(loop.context()), socket(loop.context()), timeout(loop), done(std::move(on_done)) {}

  void finish(const error_code& failure) {
    timeout.cancel();
    if (!done) return;
    const Connected tell = std::exchange(done, nullptr);
    if (!failure) return tell(std::make_shared<TcpStream>(std::move(socket)));
    resolver.cancel();
    error_code ignored;
    std::ignore = socket.close(ignored);
    tell(fail(ErrorKind::unavailable, "{}", failure.message()));
  }

  void try_each(const std::vector<tcp::endpoint>& endpoints) {
    asio::async_connect(
        socket, endpoints,
        [self = shared_from_this()](const error_code& failure, const tcp::endpoint&) { self->finish(failure); });
  }

  tcp::resolver resolver;
  tcp::socket socket;
  Timer timeout;
  Connected done;
};

}  // namespace

void connect(Loop& loop, const Address& address, Connected done) {
  const auto connector = std::make_shared<Connector>(loop, std::move(done));
  connector->timeout.set(kConnectTimeout, [raw = connector.get()] { raw->finish(asio::error::timed_out); });
  // A numeric address skips the resolver, which would start a thread.
  error_code is_name;
  const asio::ip::address number = asio::ip::make_address(address.host, is_name);
  if (!is_name) return connector->try_each({{number, address.port}});
  connector->resolver.async_resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service,
                                    [connector](const error_code& failure, const tcp::resolver::results_type& found) {
                                      if (failure || !connector->done) return connector->finish(failure);
                                      connector->try_each({found.begin(), found.end()});
                                    });
}

Result<std::unique_ptr<Listener>> Listener::open(Loop& loop, const Address& address) {
  try {
    const tcp::endpoint endpoint =
        *tcp::resolver(loop.context())
             .resolve(address.host, std::to_string(address.port), tcp::resolver::numeric_service)
             .begin();
    return std::make_unique<TcpListener>(loop, tcp::acceptor(loop.context(), endpoint));
  } catch (const boost::system::system_error& error) {
    if (error.code() == asio::error::address_in_use) {
      return fail(ErrorKind::conflict, "{} is already in use; stop what listens there or choose another with --listen",
                  to_text(address));
    }
    return fail(ErrorKind::failed, "cannot listen on {}: {}", to_text(address), error.code().message());
  }
}

bool is_from_another_account(Stream& stream) {
  return os::is_peer_another_account(dynamic_cast<TcpStream&>(stream).descriptor());
}

}  // namespace inspan::net
