#include "protocol/bundle/wire.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/text/text.h"
#include "protocol/bundle/length.h"

namespace inspan::bundle {
namespace {

constexpr std::size_t kHead = 1 + kLengthSize;
constexpr std::size_t kBlock = 128 << 10;
constexpr std::size_t kMaxFailureLength = 1000;

tl::unexpected<Error> peer_closed() {
  return fail(ErrorKind::unavailable, "the process that moves the job's files ended early");
}

}  // namespace

Result<> Wire::wait(short events) {
  if (errno == EINTR) return {};
  if (errno != EAGAIN) return peer_closed();
  if (wait_) return wait_(socket_.get(), events);
  pollfd watched{socket_.get(), events, 0};
  ::poll(&watched, 1, -1);
  return {};
}

Result<> Wire::send(MessageType type, std::string_view body) {
  outgoing_.append(1, static_cast<char>(type)).append(encode_length(body.size())).append(body);
  return outgoing_.size() < kBlock ? Result<>() : flush();
}

Result<> Wire::add(const Entry& entry) {
  return send_entry(MessageType::entry, entry);
}

Result<> Wire::send_entry(MessageType type, const Entry& entry) {
  return send(type, encode({entry.kind, entry.mode, entry.time, entry.size, entry.path, entry.target}));
}

Result<> Wire::show_progress() {
  return send(MessageType::busy).and_then([&] { return flush(); });
}

std::function<Result<>()> Wire::heartbeat() {
  constexpr int kCallsPerBeat = 256;
  return [this, calls = 0]() mutable { return ++calls % kCallsPerBeat != 0 ? Result<>() : show_progress(); };
}

Result<> Wire::flush() {
  Result<> outcome;
  for (std::string_view rest = outgoing_; outcome && !rest.empty();) {
    const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0) outcome = wait(POLLOUT);
    rest.remove_prefix(std::max<ssize_t>(count, 0));
  }
  outgoing_.clear();
  return outcome;
}

Result<> Wire::fill(std::size_t size) {
  if (end_ - begin_ >= size) return {};
  std::memmove(incoming_.data(), incoming_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  incoming_.resize(std::max({incoming_.size(), size, kBlock}));
  while (end_ < size) {
    const ssize_t count = ::recv(socket_.get(), &incoming_[end_], incoming_.size() - end_, MSG_DONTWAIT);
    if (count == 0) return peer_closed();
    if (count < 0) INSPAN_CHECK(wait(POLLIN));
    end_ += std::max<ssize_t>(count, 0);
  }
  return {};
}

Result<Message> Wire::receive() {
  // A peer that has closed the socket may have sent the reason first, so reading goes on.
  if (const Result<> sent = flush(); !sent && sent.error().kind != ErrorKind::unavailable) return fail(sent.error());
  INSPAN_CHECK(fill(kHead));
  const std::size_t size = decode_length(std::string_view(incoming_).substr(begin_ + 1));
  if (std::cmp_greater(size, kChunkSize.value)) return fail(ErrorKind::invalid, "a message about files is too long");
  INSPAN_CHECK(fill(kHead + size));
  Message message{static_cast<MessageType>(incoming_[begin_]), incoming_.substr(begin_ + kHead, size)};
  begin_ += kHead + size;
  if (message.type != MessageType::failure && message.type != MessageType::disk_full) return message;
  return fail(message.type == MessageType::disk_full ? ErrorKind::no_space : ErrorKind::failed, "{}",
              printable(message.body.substr(0, kMaxFailureLength)));
}

}  // namespace inspan::bundle
