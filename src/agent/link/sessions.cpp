#include "agent/link/sessions.h"

#include "protocol/session/sockets.h"
#include "protocol/session/splice/splice.h"

namespace inspan::agent {

void join_session(net::Loop& loop, const Supervisors& supervisors, const net::ChannelPtr& channel) {
  const auto key = parse_attempt_key(channel->name().substr(std::string_view(api::kSessionChannel).size()));
  const Supervised* attempt = key ? supervisors.find(*key) : nullptr;
  if (attempt == nullptr || attempt->progress.ending) return session::refuse(*channel, "the job has ended");
  Result<os::Fd> door = session::connect_to(attempt->folder.door());
  if (!door)
    return session::refuse(*channel, "the job is ending, or its node cannot reach it: " + door.error().message);
  session::splice(loop, channel, std::move(*door));
}

}  // namespace inspan::agent
