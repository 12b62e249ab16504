#include "sshd/channel.h"

#include <libssh/server.h>

#include <algorithm>

#include "base/text/text.h"

namespace inspan::sshd {
namespace {

using session::Kind;

constexpr int kConnectionLostExitCode = 255;  // The code that ssh itself exits with when a connection is lost.

std::string encode_window_size(int columns, int rows) {
  return session::number((static_cast<std::uint32_t>(rows) << 16) | static_cast<std::uint16_t>(columns));
}

Channel& channel_in(void* data) {
  return *static_cast<Channel*>(data);
}

}  // namespace

Channel::Channel(ssh_channel own, net::ChannelPtr job_channel, const net::Callback& wake)
    : ssh_channel_(own), job_channel_(std::move(job_channel)) {
  ssh_callbacks_init(&callbacks_);
  callbacks_.channel_pty_request_function = [](auto, auto, const char* type, int columns, int rows, int, int,
                                               void* self) {
    return channel_in(self).send_frame(Kind::terminal, encode_window_size(columns, rows) + type);
  };
  callbacks_.channel_pty_window_change_function = [](auto, auto, int columns, int rows, int, int, void* self) {
    return channel_in(self).send_frame(Kind::resize, encode_window_size(columns, rows));
  };
  callbacks_.channel_shell_request_function = [](auto, auto, void* self) {
    return channel_in(self).start(Kind::command, "");
  };
  callbacks_.channel_exec_request_function = [](auto, auto, const char* line, void* self) {
    return channel_in(self).start(Kind::line, line);
  };
  callbacks_.channel_subsystem_request_function = [](auto, auto, const char* name, void* self) {
    return std::string_view(name) == "sftp" ? channel_in(self).start(Kind::sftp, "") : 1;
  };
  ssh_set_channel_callbacks(ssh_channel_, &callbacks_);
  job_channel_->on_message = [this, wake](std::string_view message) {
    handle_message(message);
    wake();
  };
  job_channel_->on_closed = [this, wake] {
    is_ending_ = true;
    wake();
  };
}

Channel::~Channel() {
  job_channel_->close();
  // EOF is sent explicitly. If libssh is left to send it, it omits the close whenever the socket is full.
  ssh_channel_send_eof(ssh_channel_);
  ssh_remove_channel_callbacks(ssh_channel_, &callbacks_);
  ssh_channel_free(ssh_channel_);
}

int Channel::send_frame(Kind kind, std::string_view bytes) {
  job_channel_->send(session::frame(kind, bytes));
  return 0;
}

int Channel::start(Kind kind, std::string_view bytes) {
  if (request_) return 1;
  request_ = kind;
  return send_frame(kind, bytes);
}

void Channel::handle_message(std::string_view message) {
  auto frames = reader_.add(message);
  is_ending_ |= !frames;
  for (session::Frame& frame : std::move(frames).value_or(std::vector<session::Frame>())) {
    if (frame.kind == Kind::taken) {
      unacknowledged_ -= std::min<std::size_t>(unacknowledged_, session::number_in(frame.bytes));
    } else if (frame.is_data()) {
      is_ending_ |= !output_.put(std::move(frame));
    } else {
      is_ending_ = true;
      if (frame.kind == Kind::exit) code_ = static_cast<int>(session::number_in(frame.bytes));
      if (frame.kind == Kind::failure && request_ != Kind::port)
        output_.put({Kind::errors, "inspan: " + printable(frame.bytes.substr(0, 1000)) + "\r\n"});
    }
  }
}

// Sends the client's input to the job. libssh reopens the SSH window at every read, so it is read only when all of the
// last read has been sent on. That gives backpressure.
void Channel::pass_input() {
  while (!input_has_ended_ && unacknowledged_ < session::kWindow) {
    const int waiting = input_.empty() ? ssh_channel_poll(ssh_channel_, 0) : 0;
    if (waiting > 0) {
      input_.resize(waiting);
      input_.resize(std::max(ssh_channel_read_nonblocking(ssh_channel_, input_.data(), waiting, 0), 0));
    }
    input_has_ended_ = waiting < 0;
    if (input_.empty() && !input_has_ended_) return;
    const std::size_t size = std::min(input_.size(), session::kMaxPieceBytes);
    send_frame(Kind::input, std::string_view(input_).substr(0, size));
    input_.erase(0, size);
    unacknowledged_ += size;
  }
}

void Channel::pass_output() {
  while (!output_.empty()) {
    const session::Frame& piece = output_.front();
    const std::uint32_t size = std::min<std::size_t>(piece.bytes.size(), ssh_channel_window_size(ssh_channel_));
    if (piece.bytes.empty()) {
      if (request_ == Kind::port) ssh_channel_send_eof(ssh_channel_);
      output_.drop(0);
      continue;
    }
    const auto write = piece.kind == Kind::errors ? ssh_channel_write_stderr : ssh_channel_write;
    const int written = size == 0 ? 0 : write(ssh_channel_, piece.bytes.data(), size);
    if (written <= 0) return;
    output_.drop(written);
    send_frame(Kind::taken, session::number(written));
  }
}

bool Channel::pump() {
  if (ssh_channel_is_closed(ssh_channel_) != 0) return false;
  if (request_) pass_input();
  pass_output();
  if (!is_ending_ || !output_.empty()) return true;
  if (request_ != Kind::port)
    ssh_channel_request_send_exit_status(ssh_channel_, code_.value_or(kConnectionLostExitCode));
  return false;
}

}  // namespace inspan::sshd
