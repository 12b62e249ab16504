#include "base/net/http_wire.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace inspan::net {
namespace {

namespace http = boost::beast::http;

constexpr Bytes kMaxResponseBody = kMegabyte * 256;
constexpr std::size_t kHeaderRead = 4096;
constexpr std::size_t kBodyRead = 256UL * 1024;
constexpr std::size_t kDiscardRead = 16UL * 1024;
// The number of headers is limited because each costs far more memory than its text does.
constexpr std::ptrdiff_t kMaxHeaders = 100;

template <bool IsRequest>
IncomingMessage take(http::parser<IsRequest, http::string_body>& parser) {
  auto& message = parser.get();
  IncomingMessage incoming{.body = std::move(message.body()), .keep_alive = message.keep_alive()};
  for (const auto& field : message)
    incoming.headers[boost::to_lower_copy(std::string(field.name_string()))] = field.value();
  if constexpr (IsRequest) {
    incoming.method = message.method_string();
    incoming.target = message.target();
  } else {
    incoming.status = static_cast<int>(message.result_int());
  }
  return incoming;
}

template <bool IsRequest>
auto make_parser(Bytes body_limit) {
  auto parser = std::make_shared<http::parser<IsRequest, http::string_body>>();
  parser->header_limit(kMaxHeaderSize.value);
  parser->body_limit(body_limit.value);
  return parser;
}

tl::unexpected<Error> parse_error(const boost::beast::error_code& code, bool is_request) {
  if (code == http::error::body_limit) {
    return fail(ErrorKind::too_large, "the body is larger than the limit of {}",
                to_text(is_request ? kMaxRequestBody : kMaxResponseBody));
  }
  if (code == http::error::header_limit) {
    return fail(ErrorKind::too_large, "the headers are larger than the limit of {}", to_text(kMaxHeaderSize));
  }
  return fail(ErrorKind::invalid, "not valid HTTP: {}", code.message());
}

}  // namespace

template <class Parser>
void HttpWire::parse(const std::shared_ptr<Parser>& parser, Received done) {
  std::size_t used = 0;
  boost::beast::error_code code;
  while (used < unread_.size() && !parser->is_done() && !code) {
    const bool in_head = !parser->is_header_done();
    const std::size_t taken = parser->put(boost::asio::buffer(std::string_view(unread_).substr(used)), code);
    if (should_hijack_ && in_head) head_.append(unread_, used, taken);
    used += taken;
    if constexpr (Parser::is_request::value) {
      if (!in_head) continue;
      if (std::distance(parser->get().begin(), parser->get().end()) > kMaxHeaders)
        return done(fail(ErrorKind::too_large, "there are more headers than the limit of {}", kMaxHeaders));
      if (!parser->is_header_done() && code != http::error::body_limit) continue;
      std::string head = std::exchange(head_, {});
      if (should_hijack_ && should_hijack_(parser->get().target(), parser->get()[http::field::host])) {
        unread_ = std::move(head) + unread_.substr(used);
        return done(IncomingMessage{.hijacked = true});
      }
      if (code || parser->is_done() || parser->content_length().value_or(SIZE_MAX) <= unread_.size() - used) continue;
      unread_.erase(0, used);
      return stop_before_body(parser, done);
    }
  }
  unread_.erase(0, used);
  if (code && code != http::error::need_more) return done(parse_error(code, Parser::is_request::value));
  if (parser->is_done()) {
    // A server has many idle connections, and none should keep the buffer that a body was read through.
    if (Parser::is_request::value && unread_.capacity() > kDiscardRead) unread_.shrink_to_fit();
    return done(take(*parser));
  }
  // The parser has no limit of its own on a chunk's header or on trailers.
  if (std::ssize(unread_) > kMaxHeaderSize.value)
    return done(parse_error(http::error::header_limit, Parser::is_request::value));

  const std::size_t max_bytes =
      parser->is_header_done() ? std::min<std::size_t>(parser->content_length_remaining().value_or(SIZE_MAX), kBodyRead)
                               : kHeaderRead;
  fill(max_bytes, [self = shared_from_this(), parser, done = std::move(done)](const Result<std::size_t>& count) {
    if (!count) return done(fail(count.error()));
    self->parse(parser, done);
  });
}

template <class Parser>
void HttpWire::stop_before_body(const std::shared_ptr<Parser>& parser, const Received& done) {
  read_body_ = [parser](HttpWire& wire, Received whole) {
    if (parser->get()[http::field::expect] != "100-continue") return wire.parse(parser, std::move(whole));
    wire.stream_->write("HTTP/1.1 100 Continue\r\n\r\n",
                        [self = wire.shared_from_this(), parser, whole = std::move(whole)](
                            const Result<std::size_t>& /*unused*/) { self->parse(parser, whole); });
  };
  IncomingMessage head = take(*parser);
  head.unread_body = Bytes{static_cast<std::int64_t>(parser->content_length().value_or(kMaxRequestBody.value))};
  done(std::move(head));
}

void HttpWire::fill(std::size_t max_bytes, Stream::Done done) {
  const std::size_t had = unread_.size();
  unread_.resize(had + max_bytes);
  stream_->read(std::span(unread_).subspan(had),
                [self = shared_from_this(), had, done = std::move(done)](Result<std::size_t> count) {
                  self->unread_.resize(had + count.value_or(0));
                  done(std::move(count));
                });
}

void HttpWire::read_request(Received done) {
  parse(make_parser<true>(kMaxRequestBody), std::move(done));
}

void HttpWire::read_body(Received done) {
  std::exchange(read_body_, nullptr)(*this, std::move(done));
}

void HttpWire::read_response(Received done) {
  parse(make_parser<false>(kMaxResponseBody), std::move(done));
}

void HttpWire::discard_input() {
  read_body_ = nullptr;
  unread_.clear();
  fill(kDiscardRead, [self = shared_from_this()](const Result<std::size_t>& count) {
    if (count) self->discard_input();
  });
}

void HttpWire::write(std::string start_line, const Headers& headers, std::string_view body, Stream::Done done) {
  const auto bytes = std::make_shared<std::string>(std::move(start_line));
  for (const auto& [name, value] : headers) {
    // A value ends at a line break, so none can add a header.
    *bytes += fmt::format("\r\n{}: {}", name, std::string_view(value).substr(0, value.find_first_of("\r\n")));
  }
  if (!headers.contains("upgrade")) *bytes += fmt::format("\r\ncontent-length: {}", body.size());
  bytes->append("\r\n\r\n").append(body);
  stream_->write(*bytes, [self = shared_from_this(), bytes, done = std::move(done)](Result<std::size_t> count) {
    done(std::move(count));
  });
}

void HttpWire::write_request(const Request& request, Stream::Done done) {
  write(fmt::format("{} {} HTTP/1.1", request.method, to_text(request.target)), request.headers, request.body,
        std::move(done));
}

void HttpWire::write_response(const Response& response, Stream::Done done) {
  const std::string reason = http::obsolete_reason(http::int_to_status(response.status));
  write(fmt::format("HTTP/1.1 {} {}", response.status, reason), response.headers, response.body, std::move(done));
}

}  // namespace inspan::net
