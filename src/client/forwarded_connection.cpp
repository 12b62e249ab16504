#include "client/forwarded_connection.h"

#include <algorithm>

#include "base/text/text.h"
#include "protocol/session/inbox.h"

namespace inspan::client {
namespace {

using session::Kind;

class ForwardedConnection : public std::enable_shared_from_this<ForwardedConnection> {
 public:
  ForwardedConnection(net::StreamPtr local, net::ChannelPtr channel, std::function<void(const std::string&)> on_failure)
      : local_(std::move(local)), channel_(std::move(channel)), on_failure_(std::move(on_failure)) {}

  void start() {
    channel_->on_message = [self = shared_from_this()](std::string_view message) { self->handle_message(message); };
    channel_->on_closed = [self = shared_from_this()] { self->finish(); };
    read();
  }

 private:
  void handle_message(std::string_view message) {
    auto frames = reader_.add(message);
    if (!frames) return finish();
    for (session::Frame& frame : *frames) {
      if (frame.kind == Kind::taken) {
        unacknowledged_ -= std::min<std::size_t>(unacknowledged_, session::number_in(frame.bytes));
      } else if (frame.kind == Kind::output) {
        if (!inbox_.put(std::move(frame))) return finish();
      } else {
        if (frame.kind == Kind::failure) on_failure_(printable(frame.bytes.substr(0, 1000)));
        return finish();
      }
    }
    read();
    write();
  }

  void read() {
    if (reading_ || finished_ || unacknowledged_ >= session::kWindow) return;
    reading_ = true;
    local_->read(buffer_, [self = shared_from_this()](const Result<std::size_t>& count) {
      self->channel_->send(session::frame(Kind::input, {self->buffer_.data(), count.value_or(0)}));
      if (!count) return;  // After the end of the input, `reading_` stays set, so nothing is read again.
      self->unacknowledged_ += *count;
      self->reading_ = false;
      self->read();
    });
  }

  void write() {
    if (writing_) return;
    for (; !inbox_.empty() && inbox_.front().bytes.empty(); inbox_.drop(0)) local_->end_output();
    if (inbox_.empty()) {
      if (finished_) local_->close();
      return;
    }
    writing_ = true;
    local_->write(inbox_.front().bytes, [self = shared_from_this()](const Result<std::size_t>& count) {
      self->writing_ = false;
      if (!count) {
        self->inbox_ = {};
        return self->finish();
      }
      self->inbox_.drop(*count);
      self->channel_->send(session::frame(Kind::taken, session::number(*count)));
      self->write();
    });
  }

  // Closes the channel. Output that has already arrived is still written.
  void finish() {
    finished_ = true;
    channel_->close();
    write();
  }

  net::StreamPtr local_;
  net::ChannelPtr channel_;
  std::function<void(const std::string&)> on_failure_;
  session::FrameReader reader_;
  session::Inbox inbox_;
  std::string buffer_ = std::string(session::kMaxPieceBytes, '\0');
  std::size_t unacknowledged_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool finished_ = false;
};

}  // namespace

void relay_connection(net::StreamPtr local, net::ChannelPtr channel,
                      std::function<void(const std::string&)> on_failure) {
  std::make_shared<ForwardedConnection>(std::move(local), std::move(channel), std::move(on_failure))->start();
}

}  // namespace inspan::client
