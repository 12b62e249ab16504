#include "protocol/session/sockets.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

namespace inspan::session {
namespace {

struct Endpoint {
  union {
    sockaddr_un local{};
    sockaddr_in v4;
    sockaddr_in6 v6;
    sockaddr any;
  };
  socklen_t size = 0;
  os::Fd folder;  // The open folder that the path in `local` goes through.
};

// A socket's path has room for 108 bytes, which its folder alone may exceed. So the path goes through the folder's
// descriptor in /proc.
Result<Endpoint> endpoint_at(const std::string& path) {
  INSPAN_TRY(folder, os::open_file(os::parent_of(path), O_PATH | O_DIRECTORY));
  Endpoint endpoint;
  endpoint.size = sizeof endpoint.local;
  endpoint.local.sun_family = AF_UNIX;
  fmt::format("/proc/self/fd/{}/{}", folder.get(), path.substr(path.rfind('/') + 1))
      .copy(endpoint.local.sun_path, sizeof endpoint.local.sun_path - 1);
  endpoint.folder = std::move(folder);
  return endpoint;
}

Result<Endpoint> endpoint_on(const std::string& address, int port) {
  Endpoint endpoint;
  if (::inet_pton(AF_INET, address.c_str(), &endpoint.v4.sin_addr) == 1) {
    endpoint.size = sizeof endpoint.v4;
    endpoint.v4.sin_family = AF_INET;
    endpoint.v4.sin_port = htons(port);
  } else if (::inet_pton(AF_INET6, address.c_str(), &endpoint.v6.sin6_addr) == 1) {
    endpoint.size = sizeof endpoint.v6;
    endpoint.v6.sin6_family = AF_INET6;
    endpoint.v6.sin6_port = htons(port);
  } else {
    return fail(ErrorKind::failed, "the node's address '{}' is not an IP address", address);
  }
  return endpoint;
}

os::Fd socket_for(const Endpoint& endpoint) {
  os::Fd socket(::socket(endpoint.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket || endpoint.any.sa_family == AF_UNIX) return socket;
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  // Accepted sockets inherit these options. TCP keepalive gives up on a vanished peer after six minutes.
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 30);
  set(IPPROTO_TCP, TCP_KEEPCNT, 10);
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  return socket;
}

bool bind_and_listen(const os::Fd& socket, const Endpoint& endpoint) {
  return socket && ::bind(socket.get(), &endpoint.any, endpoint.size) == 0 && ::listen(socket.get(), SOMAXCONN) == 0;
}

}  // namespace

Result<os::Fd> listen_unix(const std::string& path) {
  INSPAN_TRY(endpoint, endpoint_at(path));
  os::Fd socket = socket_for(endpoint);
  if (!bind_and_listen(socket, endpoint)) return os::system_failure("listen at", path);
  return socket;
}

Result<os::Fd> connect_to(const std::string& path) {
  INSPAN_TRY(endpoint, endpoint_at(path));
  os::Fd socket = socket_for(endpoint);
  if (!socket || ::connect(socket.get(), &endpoint.any, endpoint.size) != 0) {
    return os::system_failure("connect to", path);
  }
  return socket;
}

Result<os::Fd> listen_tcp(const std::string& address, int port) {
  INSPAN_TRY(endpoint, endpoint_on(address, port));
  os::Fd socket = socket_for(endpoint);
  if (bind_and_listen(socket, endpoint)) return socket;
  const std::string everywhere = endpoint.any.sa_family == AF_INET ? "0.0.0.0" : "::";
  if (errno == EADDRNOTAVAIL && address != everywhere) return listen_tcp(everywhere, port);
  return os::system_failure("listen on port", std::to_string(port));
}

Result<os::Fd> begin_connecting(const std::string& address, int port) {
  INSPAN_TRY(endpoint, endpoint_on(address, port));
  os::Fd socket = socket_for(endpoint);
  if (socket && (::connect(socket.get(), &endpoint.any, endpoint.size) == 0 || errno == EINPROGRESS)) return socket;
  return fail(ErrorKind::unavailable, "{}", std::generic_category().message(errno));
}

Result<os::Fd> connect_to(const std::string& address, int port, Duration timeout) {
  INSPAN_TRY(socket, begin_connecting(address, port));
  int cause = ETIMEDOUT;
  socklen_t size = sizeof cause;
  if (ready_within(socket, POLLOUT, timeout)) ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &cause, &size);
  if (cause != 0) return fail(ErrorKind::unavailable, "{}", std::generic_category().message(cause));
  return std::move(socket);
}

Result<std::pair<os::Fd, os::Fd>> socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return os::system_failure("create", "a socket");
  return std::pair(os::Fd(ends[0]), os::Fd(ends[1]));
}

os::Fd accept_from(const os::Fd& listener) {
  return os::Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

bool ready_within(const os::Fd& socket, short events, Duration timeout) {
  pollfd watched{socket.get(), events, 0};
  return TEMP_FAILURE_RETRY(::poll(&watched, 1, static_cast<int>(std::max(timeout, Duration()).count()))) > 0;
}

}  // namespace inspan::session
