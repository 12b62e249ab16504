#include "base/net/local_http.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace inspan::net {
namespace {

namespace http = boost::beast::http;

constexpr Bytes kMaxWholeBody = kMegabyte * 64;

tl::unexpected<Error> socket_error() {
  return fail(errno == EACCES ? ErrorKind::forbidden : ErrorKind::unavailable, "{}",
              std::generic_category().message(errno));
}

Result<> send_request(int fd, const LocalCall& call) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (call.socket.size() >= sizeof address.sun_path)
    return fail(ErrorKind::unavailable, "the socket's path is too long");
  call.socket.copy(address.sun_path, call.socket.size());
  // The send timeout also bounds the wait for a place in the server's listen backlog.
  const timeval timeout{.tv_sec = std::chrono::ceil<std::chrono::seconds>(call.timeout).count()};
  ::setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  if (::connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return socket_error();

  const Request& request = call.request;
  std::string bytes = fmt::format("{} {} HTTP/1.1\r\nhost: localhost\r\n", request.method, to_text(request.target));
  for (const auto& [name, value] : request.headers) bytes += fmt::format("{}: {}\r\n", name, value);
  bytes += fmt::format("content-length: {}\r\n\r\n{}", request.body.size(), request.body);
  for (std::string_view rest = bytes; !rest.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(::send(fd, rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0) return socket_error();
    rest.remove_prefix(count);
  }
  return {};
}

// Waits for more input and appends it to `unread`. Returns the number of bytes added.
Result<std::size_t> receive(int fd, const LocalCall& call, std::string& unread) {
  constexpr int kPollMilliseconds = 100;
  const auto deadline = std::chrono::steady_clock::now() + call.timeout;
  pollfd watched{fd, POLLIN, 0};
  while (true) {
    if (call.should_cancel && call.should_cancel()) return fail(ErrorKind::unavailable, "the request was abandoned");
    if (::poll(&watched, 1, kPollMilliseconds) > 0) break;
    if (std::chrono::steady_clock::now() > deadline)
      return fail(ErrorKind::unavailable, "no answer for {}", inspan::to_text(call.timeout));
  }
  std::array<char, 16384> block{};
  const ssize_t count = TEMP_FAILURE_RETRY(::read(fd, block.data(), block.size()));
  if (count < 0) return socket_error();
  unread.append(block.data(), count);
  return count;
}

Result<Response> read_response(int fd, const LocalCall& call) {
  http::response_parser<http::string_body> parser;
  parser.header_limit(kMaxHeaderSize.value);
  parser.body_limit(call.on_body ? kTerabyte.value : kMaxWholeBody.value);
  for (std::string unread; !parser.is_done();) {
    INSPAN_TRY(count, receive(fd, call, unread));
    boost::beast::error_code code;
    if (count == 0 && !(parser.is_header_done() && parser.need_eof()))
      return fail(ErrorKind::unavailable, "connection closed");
    if (count == 0) parser.put_eof(code);
    while (!unread.empty() && !parser.is_done() && !code) {
      unread.erase(0, parser.put(boost::asio::const_buffer(unread.data(), unread.size()), code));
    }
    if (code && code != http::error::need_more)
      return fail(ErrorKind::unavailable, "not valid HTTP: {}", code.message());
    if (call.on_body && parser.is_header_done() && parser.get().result() == http::status::ok) {
      call.on_body(std::exchange(parser.get().body(), ""));
    }
  }
  return Response{.status = static_cast<int>(parser.get().result_int()), .body = std::move(parser.get().body())};
}

}  // namespace

Result<Response> call_local(const LocalCall& call) {
  const int fd = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return socket_error();
  Result<Response> response = send_request(fd, call).and_then([&] { return read_response(fd, call); });
  ::close(fd);
  return response;
}

}  // namespace inspan::net
