// The program inspan-rsh, which runs a command in another job of the same run, as ssh would on that job's host. It
// connects straight to that job's supervisor, so what it starts outlives any server and agent.
#include <csignal>
#include <cstdio>

#include "agent/rsh/arguments.h"
#include "agent/rsh/peers.h"
#include "protocol/session/caller.h"

namespace inspan::rsh {
namespace {

constexpr int kOurFailure = 255;  // ssh exits with this code for its own errors too.

Result<int> run(const std::vector<std::string>& words) {
  INSPAN_TRY(arguments, parse_arguments(words));
  INSPAN_TRY(socket, connect_to_peer(arguments.host));
  INSPAN_TRY(
      code, session::call(std::move(socket), {.argv = {"/bin/sh", "-c", arguments.command}, .input = arguments.input}));
  if (!code) return fail(ErrorKind::unavailable, "the job on {} ended, or the connection to it broke", arguments.host);
  return *code;
}

}  // namespace
}  // namespace inspan::rsh

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  const inspan::Result<int> code = inspan::rsh::run({argv + 1, argv + argc});
  if (!code) fmt::print(stderr, "inspan-rsh: {}\n", code.error().message);
  return code.value_or(inspan::rsh::kOurFailure);
}
