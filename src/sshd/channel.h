// Joins one channel of an SSH connection to one session in the job.
#pragma once

#include <libssh/callbacks.h>

#include <optional>
#include <string>

#include "base/net/link.h"
#include "protocol/session/inbox.h"

namespace inspan::sshd {

// A relay between an SSH channel and a session's channel, which owns both. It runs on the event loop's thread.
class Channel {
 public:
  // `wake` must arrange for `pump` to be called soon.
  Channel(ssh_channel own, net::ChannelPtr job_channel, const net::Callback& wake);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // Asks the job to start a session. Returns 0 for success, as libssh expects, or 1 if the channel has a session
  // already.
  int start(session::Kind kind, std::string_view bytes);

  // Moves as much data as it can in both directions. Returns false once the channel is finished.
  bool pump();

 private:
  int send_frame(session::Kind kind, std::string_view bytes);
  void handle_message(std::string_view message);
  void pass_input();
  void pass_output();

  ssh_channel ssh_channel_;
  ssh_channel_callbacks_struct callbacks_{.userdata = this};
  net::ChannelPtr job_channel_;
  std::optional<session::Kind> request_;
  session::FrameReader reader_;
  session::Inbox output_;
  std::string input_;
  std::size_t unacknowledged_ = 0;
  std::optional<int> code_;
  bool input_has_ended_ = false;
  bool is_ending_ = false;
};

}  // namespace inspan::sshd
