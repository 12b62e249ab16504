#include "base/net/tls.h"

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/write.hpp>

#include "base/net/connection_budget.h"

namespace inspan::net {
namespace {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using boost::system::error_code;

constexpr Duration kHandshakeTimeout = std::chrono::seconds(15);
// The SNI name by which a client asks for the certificate from the server's own authority.
constexpr std::string_view kOwnAuthority = "own-authority.inspan.invalid";

// Adapts a Stream to the interface that Asio's TLS stream needs from its next layer.
class AsioStreamAdapter {
 public:
  using executor_type = asio::io_context::executor_type;
  using lowest_layer_type = AsioStreamAdapter;

  AsioStreamAdapter(Loop& loop, StreamPtr carried)
      : stream(std::move(carried)), executor_(loop.context().get_executor()) {}

  executor_type get_executor() const { return executor_; }
  AsioStreamAdapter& lowest_layer() { return *this; }

  void move_to(Loop& loop) {
    stream->move_to(loop);
    executor_ = loop.context().get_executor();
  }

  template <class Buffers, class Handler>
  void async_read_some(const Buffers& buffers, Handler handler) {
    const asio::mutable_buffer first = *asio::buffer_sequence_begin(buffers);
    stream->read({static_cast<char*>(first.data()), first.size()}, completion(std::move(handler)));
  }

  template <class Buffers, class Handler>
  void async_write_some(const Buffers& buffers, Handler handler) {
    const asio::const_buffer first = *asio::buffer_sequence_begin(buffers);
    stream->write({static_cast<const char*>(first.data()), first.size()}, completion(std::move(handler)));
  }

  StreamPtr stream;

 private:
  template <class Handler>
  static Stream::Done completion(Handler handler) {
    return [held = std::make_shared<Handler>(std::move(handler))](const Result<std::size_t>& count) {
      (*held)(count ? error_code() : error_code(asio::error::connection_reset), count.value_or(0));
    };
  }

  executor_type executor_;
};

class TlsStream final : public Stream, public AcceptedStream, public std::enable_shared_from_this<TlsStream> {
 public:
  TlsStream(Loop& loop, StreamPtr stream, std::shared_ptr<ssl::context> context)
      : context_(std::move(context)), tls_(AsioStreamAdapter(loop, std::move(stream)), *context_), timeout_(loop) {}

  SSL* handle() { return tls_.native_handle(); }
  ConnectionSlot* slot() override { return slot_of(*tls_.next_layer().stream); }

  void handshake(ssl::stream_base::handshake_type side, std::function<void(const error_code&)> done) {
    timeout_.set(kHandshakeTimeout, [this] { close(); });
    tls_.async_handshake(side, [self = shared_from_this(), done = std::move(done)](const error_code& failure) {
      self->timeout_.cancel();
      done(failure);
    });
  }

  void read(std::span<char> into, Done done) override {
    tls_.async_read_some(asio::buffer(into.data(), into.size()), completion(std::move(done)));
  }
  void write(std::string_view all, Done done) override {
    asio::async_write(tls_, asio::buffer(all), completion(std::move(done)));
  }

  // Every message states its length, so truncation cannot go unnoticed, and TLS's close_notify is not needed.
  void end_output() override { tls_.next_layer().stream->end_output(); }
  void close() override { tls_.next_layer().stream->close(); }
  void move_to(Loop& loop) override { tls_.next_layer().move_to(loop); }
  std::string peer() const override { return tls_.next_layer().stream->peer(); }
  bool is_secure() const override { return true; }

 private:
  struct Completion {
    std::shared_ptr<TlsStream> keep;
    Done done;

    void operator()(const error_code& failure, std::size_t count) const {
      if (!failure) return done(count);
      done(fail(ErrorKind::unavailable, "{}",
                failure == asio::error::connection_reset ? "connection closed" : failure.message()));
    }
  };

  // Binds a completion to the current loop. Asio's TLS stream keeps timers of its first loop, which would otherwise
  // call back on that loop's thread after `move_to`.
  asio::executor_binder<Completion, AsioStreamAdapter::executor_type> completion(Done done) {
    return asio::bind_executor(tls_.next_layer().get_executor(), Completion{shared_from_this(), std::move(done)});
  }

  std::shared_ptr<ssl::context> context_;
  ssl::stream<AsioStreamAdapter> tls_;
  Timer timeout_;
};

std::shared_ptr<ssl::context> make_context(ssl::context::method method) {
  auto context = std::make_shared<ssl::context>(method);
  SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  SSL_CTX_set_num_tickets(context->native_handle(), 0);
  return context;
}

// Verifies the server's chain, trusting only the certificate in it that has the pinned fingerprint.
int verify_by_fingerprint(X509_STORE_CTX* check, void* fingerprint) {
  STACK_OF(X509)* chain = X509_STORE_CTX_get0_untrusted(check);
  const std::unique_ptr<STACK_OF(X509), void (*)(STACK_OF(X509)*)> trusted(sk_X509_new_null(),
                                                                           [](auto* held) { sk_X509_free(held); });
  for (int i = 0; i < sk_X509_num(chain); ++i) {
    X509* certificate = sk_X509_value(chain, i);
    if (fingerprint_of(certificate) == *static_cast<const std::string*>(fingerprint))
      sk_X509_push(trusted.get(), certificate);
  }
  X509_STORE_CTX_set0_trusted_stack(check, trusted.get());
  return X509_verify_cert(check);
}

class Server final : public TlsServer {
 public:
  Server(const Credentials& own, const std::optional<Credentials>& given, const std::optional<Wildcard>& wildcard)
      : own_(load(own)), default_(given ? load(*given) : own_) {
    if (wildcard) std::tie(suffix_, wildcard_) = std::pair("." + wildcard->domain, load(wildcard->credentials));
    SSL_CTX_set_tlsext_servername_arg(default_->native_handle(), this);
    SSL_CTX_set_tlsext_servername_callback(default_->native_handle(), &choose_certificate);
  }

  void secure(Loop& loop, StreamPtr stream, Connected done) override {
    const auto secured = std::make_shared<TlsStream>(loop, std::move(stream), default_);
    secured->handshake(ssl::stream_base::server, [secured, done = std::move(done)](const error_code& failure) {
      failure ? done(fail(ErrorKind::unavailable, "{}", failure.message())) : done(secured);
    });
  }

 private:
  static std::shared_ptr<ssl::context> load(const Credentials& credentials) {
    auto context = make_context(ssl::context::tls_server);
    context->use_certificate_chain(asio::buffer(credentials.chain));
    context->use_private_key(asio::buffer(credentials.key), ssl::context::pem);
    return context;
  }

  static int choose_certificate(SSL* connection, int* /*unused*/, void* server) {
    const Server& self = *static_cast<const Server*>(server);
    const char* name = SSL_get_servername(connection, TLSEXT_NAMETYPE_host_name);
    if (name != nullptr && name == kOwnAuthority) {
      SSL_set_SSL_CTX(connection, self.own_->native_handle());
    } else if (name != nullptr && self.wildcard_ && std::string_view(name).ends_with(self.suffix_)) {
      SSL_set_SSL_CTX(connection, self.wildcard_->native_handle());
    }
    return SSL_TLSEXT_ERR_OK;
  }

  std::shared_ptr<ssl::context> own_;
  std::shared_ptr<ssl::context> default_;
  std::string suffix_;
  std::shared_ptr<ssl::context> wildcard_;
};

}  // namespace

void secure_client(Loop& loop, StreamPtr stream, const std::string& host, const std::string& fingerprint,
                   Connected done) {
  OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG, nullptr);
  const auto context = make_context(ssl::context::tls_client);
  const auto pinned = std::make_shared<std::string>(fingerprint);
  context->set_verify_mode(ssl::verify_peer);
  if (pinned->empty()) {
    context->set_default_verify_paths();
  } else {
    SSL_CTX_set_cert_verify_callback(context->native_handle(), verify_by_fingerprint, pinned.get());
  }
  const auto secured = std::make_shared<TlsStream>(loop, std::move(stream), context);
  const std::string name = pinned->empty() ? host : std::string(kOwnAuthority);
  if (pinned->empty()) SSL_set1_host(secured->handle(), host.c_str());
  if (!is_ip_address(name)) SSL_set_tlsext_host_name(secured->handle(), name.c_str());
  secured->handshake(ssl::stream_base::client, [secured, pinned, done = std::move(done)](const error_code& failure) {
    const long verify_result = SSL_get_verify_result(secured->handle());
    if (!failure) return done(secured);
    if (verify_result == X509_V_OK) return done(fail(ErrorKind::unavailable, "no TLS there: {}", failure.message()));
    const bool dates = verify_result == X509_V_ERR_CERT_NOT_YET_VALID || verify_result == X509_V_ERR_CERT_HAS_EXPIRED;
    if (pinned->empty() || dates) {
      return done(fail(ErrorKind::unauthorized, "its certificate is not trusted: {}",
                       X509_verify_cert_error_string(verify_result)));
    }
    done(fail(
        ErrorKind::unauthorized,
        "its certificate does not have the token's fingerprint, so it is another server or the token is cut short"));
  });
}

Result<std::unique_ptr<TlsServer>> TlsServer::make(const Credentials& own, const std::optional<Credentials>& given,
                                                   const std::optional<Wildcard>& wildcard) {
  try {
    return std::make_unique<Server>(own, given, wildcard);
  } catch (const boost::system::system_error& error) {
    return fail(ErrorKind::failed, "the TLS certificate and key cannot be used: {}", error.code().message());
  }
}

}  // namespace inspan::net
