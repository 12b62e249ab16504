#include "agent/link/sessions.h"

#include "protocol/session/sockets.h"
#include "protocol/session/splice/splice.h"

namespace inspan::agent {

void connect_session(net::Loop& loop, const Supervisors& supervisors, const net::ChannelPtr& channel) {
  const auto key = parse_attempt_key(channel->name().substr(std::string_view(api::kSessionChannel).size()));
  const LocalAttempt* attempt = key ? supervisors.find(*key) : nullptr;
  if (attempt == nullptr || attempt->progress.ending) return session::refuse(*channel, "the job has ended");
  Result<os::Fd> session_socket = session::connect_to(attempt->folder.session_socket());
  if (!session_socket)
    return session::refuse(*channel,
                           "the job is ending, or its node cannot reach it: " + session_socket.error().message);
  session::splice(loop, channel, std::move(*session_socket));
}

}  // namespace inspan::agent
