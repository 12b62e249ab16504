// inspan-sshd is the ProxyCommand of the hosts that `inspan attach` sets up. It is the SSH server, and runs on the
// user's own machine, so a job needs neither an SSH server nor a key.
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "client/exec.h"
#include "protocol/api/sessions.h"
#include "protocol/session/sockets.h"
#include "sshd/connection.h"
#include "term/flags/command.h"

namespace inspan::sshd {
namespace {

void copy(int from, int to) {
  std::array<char, 1 << 16> buffer;
  for (ssize_t count = 0; (count = TEMP_FAILURE_RETRY(::read(from, buffer.data(), buffer.size()))) > 0;) {
    if (!os::write_all(to, "the connection", {buffer.data(), static_cast<std::size_t>(count)})) break;
  }
  ::shutdown(to, SHUT_WR);
}

// Returns a socket that is joined to standard input and output, since ssh gives two pipes and libssh takes one socket.
Result<os::Fd> standard_streams() {
  INSPAN_TRY(ends, session::socket_pair());
  const int ours = ends.first.release();
  ::fcntl(ours, F_SETFL, 0);
  std::thread(copy, STDIN_FILENO, ours).detach();
  std::thread(copy, ours, STDOUT_FILENO).detach();
  return std::move(ends.second);
}

Result<int> log_in(const std::string& name, const std::optional<std::string>& project) {
  std::signal(SIGPIPE, SIG_IGN);
  INSPAN_TRY(client, client::Client::open(project));
  INSPAN_TRY(asked, client->call(api::kShowRun, {.run = name}));
  INSPAN_TRY(run, client::wait_until_started(*client, std::move(asked), 0));
  INSPAN_TRY(upgraded, client->upgrade(api::kSessions, {.run = to_text(run.id), .purpose = api::SessionPurpose::ssh}));
  INSPAN_TRY(socket, standard_streams());
  const auto link = net::Link::start(client->loop(), std::move(upgraded), net::Link::Role::opens_channels);
  return serve(client->loop(), std::move(socket), link).map([] { return 0; });
}

}  // namespace
}  // namespace inspan::sshd

int main(int argc, char** argv) {
  std::string run;
  std::optional<std::string> project;
  return inspan::flags::run(
      {.name = "inspan-sshd",
       .summary =
           "Serves SSH for a run on standard input and output. `inspan attach` makes it the ProxyCommand of `ssh RUN`.",
       .options = {{"RUN", &run, "", "A run's name or id", true}, {"--project", &project, "NAME", "The run's project"}},
       .run = [&] { return inspan::sshd::log_in(run, project); }},
      {argv + 1, argv + argc});
}
