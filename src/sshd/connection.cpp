#include "sshd/connection.h"

#include <libssh/server.h>
#include <unistd.h>

#include <list>

#include "sshd/channel.h"

namespace inspan::sshd {
namespace {

using session::Kind;

template <auto Free>
struct Deleter {
  void operator()(auto* held) const { Free(held); }
};
using Session = std::unique_ptr<ssh_session_struct, Deleter<ssh_free>>;

// Does the key exchange with a new host key for this connection alone. That is safe, since the SSH connection never
// leaves the user's machine.
Result<Session> handshake(os::Fd socket) {
  const std::unique_ptr<ssh_bind_struct, Deleter<ssh_bind_free>> bind(ssh_bind_new());
  Session session(ssh_new());
  ssh_key key = nullptr;
  const bool reads_config = false;
  if (ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &key) != SSH_OK ||
      ssh_bind_options_set(bind.get(), SSH_BIND_OPTIONS_IMPORT_KEY, key) != SSH_OK ||
      ssh_bind_options_set(bind.get(), SSH_BIND_OPTIONS_PROCESS_CONFIG, &reads_config) != SSH_OK ||
      ssh_bind_accept_fd(bind.get(), session.get(), socket.release()) != SSH_OK)
    return fail(ErrorKind::failed, "cannot start the SSH server: {}", ssh_get_error(bind.get()));
  if (ssh_handle_key_exchange(session.get()) != SSH_OK)
    return fail(ErrorKind::failed, "cannot start the SSH server: {}", ssh_get_error(session.get()));
  ssh_set_blocking(session.get(), 0);
  return session;
}

class Connection {
 public:
  Connection(net::Loop& loop, Session session, net::Link& link)
      : session_(std::move(session)),
        link_(link),
        socket_(::dup(ssh_get_fd(session_.get()))),
        watch_(loop, socket_.get()) {
    ssh_set_counters(session_.get(), nullptr, &traffic_);
    ssh_set_message_callback(
        session_.get(),
        [](auto, ssh_message message, void* self) {
          return static_cast<Connection*>(self)->accept_request(message) ? 0 : 1;
        },
        this);
    // Unless server callbacks are set, even empty ones, libssh does not call the channels' callbacks.
    ssh_callbacks_init(&callbacks_);
    ssh_set_server_callbacks(session_.get(), &callbacks_);
  }

  bool needs_pump() const { return needs_pump_; }

  // Handles all pending packets and channels. Returns false once the client has gone.
  bool pump() {
    needs_pump_ = false;
    // Any libssh call may read packets for any channel, so this repeats until no new packet has come.
    for (std::uint64_t seen = UINT64_MAX; std::exchange(seen, traffic_.in_packets) != traffic_.in_packets;) {
      ssh_execute_message_callbacks(session_.get());
      std::erase_if(channels_, [](Channel& channel) { return !channel.pump(); });
    }
    if (ssh_is_connected(session_.get()) == 0 ||
        (ssh_get_status(session_.get()) & (SSH_CLOSED | SSH_CLOSED_ERROR)) != 0)
      return false;
    if (!std::exchange(awaits_input_, true))
      watch_.when_readable([this] { needs_pump_ = std::exchange(awaits_input_, false); });
    if ((ssh_get_poll_flags(session_.get()) & SSH_WRITE_PENDING) != 0 && !std::exchange(awaits_room_, true))
      watch_.when_writable([this] { needs_pump_ = std::exchange(awaits_room_, false); });
    return true;
  }

 private:
  bool accept_request(ssh_message message) {
    const int type = ssh_message_type(message);
    if (type == SSH_REQUEST_AUTH) return ssh_message_auth_reply_success(message, 0) == SSH_OK;
    if (type != SSH_REQUEST_CHANNEL_OPEN) return false;
    const bool forwards = ssh_message_subtype(message) == SSH_CHANNEL_DIRECT_TCPIP;
    if (forwards ? !net::is_loopback(ssh_message_channel_request_open_destination(message))
                 : ssh_message_subtype(message) != SSH_CHANNEL_SESSION)
      return false;
    // The channel is set up before it is accepted, since libssh may read its first request while it sends the
    // acceptance.
    ssh_channel own = ssh_channel_new(session_.get());
    Channel& channel = channels_.emplace_back(own, link_.open("ssh"), [this] { needs_pump_ = true; });
    if (forwards)
      channel.start(Kind::port, session::number(ssh_message_channel_request_open_destination_port(message)));
    ssh_message_channel_request_open_reply_accept_channel(message, own);
    return true;
  }

  ssh_server_callbacks_struct callbacks_{};
  ssh_counter_struct traffic_{};
  Session session_;
  net::Link& link_;
  os::Fd socket_;  // A duplicate, which stays open when libssh closes its own descriptor.
  net::FdWatcher watch_;
  std::list<Channel> channels_;
  bool needs_pump_ = true;
  bool awaits_input_ = false;
  bool awaits_room_ = false;
};

}  // namespace

Result<> serve(net::Loop& loop, os::Fd socket, const std::shared_ptr<net::Link>& link) {
  INSPAN_TRY(session, handshake(std::move(socket)));
  Connection connection(loop, std::move(session), *link);
  std::optional<std::string> lost;
  link->on_closed = [&](const std::string& reason) { lost = reason; };
  while (!lost && connection.pump()) loop.run_until([&] { return lost || connection.needs_pump(); });
  link->on_closed = nullptr;
  return lost ? fail(ErrorKind::unavailable, "the server was lost ({}); the job keeps running", *lost) : Result<>();
}

}  // namespace inspan::sshd
