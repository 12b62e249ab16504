#include "protocol/session/splice/splice.h"

#include <sys/socket.h>

#include <array>
#include <optional>

#include "protocol/session/sockets.h"
#include "protocol/session/wire.h"

namespace inspan::session {
namespace {

constexpr std::size_t kMaxBacklogBytes = 1 << 18;

void forward_messages(const net::ChannelPtr& from, const net::ChannelPtr& to) {
  from->on_message = [source = from.get(), to](std::string_view message) {
    to->send(message);
    if (to->backlog() > kMaxBacklogBytes) source->pause();
  };
  to->on_drained = [from] { from->resume(); };
  from->on_closed = [to] { to->close(); };
}

class SocketSplice : public std::enable_shared_from_this<SocketSplice> {
 public:
  SocketSplice(net::Loop& loop, net::ChannelPtr channel, os::Fd socket)
      : channel_(std::move(channel)), socket_(std::move(socket)), watch_(std::in_place, loop, socket_.get()) {}

  void start() {
    channel_->on_message = [self = shared_from_this()](std::string_view message) {
      self->unwritten_ += message;
      if (self->unwritten_.size() > kMaxBacklogBytes) self->channel_->pause();
      self->write();
    };
    channel_->on_drained = [self = shared_from_this()] { self->read(); };
    channel_->on_closed = [self = shared_from_this()] {
      self->channel_closed_ = true;
      self->write();
    };
    read();
  }

 private:
  void read() {
    std::array<char, kMaxPieceBytes> buffer;
    while (watch_ && !awaits_readable_ && !channel_closed_ && channel_->backlog() <= kMaxBacklogBytes) {
      const ssize_t count = ::recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
      if (count > 0) {
        channel_->send({buffer.data(), static_cast<std::size_t>(count)});
      } else if (would_block(count)) {
        awaits_readable_ = true;
        watch_->when_readable([self = shared_from_this()] {
          self->awaits_readable_ = false;
          self->read();
        });
      } else {
        end();
      }
    }
  }

  void write() {
    while (watch_ && !awaits_writable_ && !unwritten_.empty()) {
      const ssize_t count = ::send(socket_.get(), unwritten_.data(), unwritten_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (would_block(count)) {
        awaits_writable_ = true;
        watch_->when_writable([self = shared_from_this()] {
          self->awaits_writable_ = false;
          self->write();
        });
      } else {
        // A failed send is left for `read` to find, after it has read whatever the socket's other end sent last.
        unwritten_.erase(0, count < 0 ? unwritten_.size() : count);
      }
    }
    if (unwritten_.empty()) channel_closed_ ? end() : channel_->resume();
  }

  void end() {
    channel_->close();
    watch_.reset();
    socket_.close();
  }

  net::ChannelPtr channel_;
  os::Fd socket_;
  std::optional<net::FdWatcher> watch_;  // Absent once the splice has ended.
  std::string unwritten_;
  bool awaits_readable_ = false;
  bool awaits_writable_ = false;
  bool channel_closed_ = false;
};

}  // namespace

void splice(const net::ChannelPtr& one, const net::ChannelPtr& other) {
  forward_messages(one, other);
  forward_messages(other, one);
}

void splice(net::Loop& loop, const net::ChannelPtr& channel, os::Fd socket) {
  std::make_shared<SocketSplice>(loop, channel, std::move(socket))->start();
}

void refuse(net::Channel& channel, std::string_view reason) {
  channel.send(frame(Kind::failure, reason));
  channel.close();
}

}  // namespace inspan::session
