// `inspan server`, `agent`, `doctor` and `simulate`. Each execs another program, so that the CLI stays small.
#include "term/flags/daemons.h"

#include <poll.h>

#include <csignal>

#include "base/os/home.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "cli/commands.h"
#include "cli/imports.h"
#include "term/flags/doctor.h"
#include "term/flags/simulate.h"

namespace inspan::cli {
namespace {

// Returns a command that checks its flags here, and then execs `program` with the same arguments.
template <class Flags>
flags::Command delegate_to(std::string_view program, flags::Command (*declare)(Flags&), std::vector<std::string> argv) {
  const auto args = std::make_shared<Flags>();
  flags::Command command = declare(*args);
  command.run = [args, program, argv = std::move(argv)]() mutable -> Result<int> {
    argv.front() = os::sibling_program(program);
    return fail(os::replace_process(argv));
  };
  for (flags::Command& each : command.commands) each.run = command.run;
  return command;
}

Result<int> stop_server() {
  constexpr int kStopTimeoutMs = 30'000;
  INSPAN_TRY(folder, os::data_folder("server"));
  const std::optional<pid_t> pid = os::lock_holder(folder);
  if (!pid) return fail(ErrorKind::not_found, "no server is running on {}", folder);
  INSPAN_TRY(process, os::watch_process(*pid));
  if (::kill(*pid, SIGTERM) != 0) return os::system_failure("signal process", std::to_string(*pid));
  pollfd ended{process.get(), POLLIN, 0};
  if (::poll(&ended, 1, kStopTimeoutMs) != 1)
    return fail(ErrorKind::failed, "the server (process {}) has not ended", *pid);
  print("The server has stopped. Any jobs keep running, and the next server takes them over.\n");
  return 0;
}

}  // namespace

flags::Command server_command(const std::vector<std::string>& arguments) {
  flags::Command command = delegate_to("inspan-server", flags::server_command, arguments);
  command.commands.push_back(
      {.name = "stop", .summary = "Stop this machine's server; jobs keep running", .run = stop_server});
  command.commands.push_back(resume_command());
  return command;
}

flags::Command agent_command(const std::vector<std::string>& arguments) {
  return delegate_to("inspan-agent", flags::agent_command, arguments);
}

flags::Command doctor_command(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "agent");
  return delegate_to("inspan-agent", flags::doctor_command, std::move(arguments));
}

flags::Command simulate_command(const std::vector<std::string>& arguments) {
  return delegate_to("inspan-simulate", flags::simulate_command, arguments);
}

}  // namespace inspan::cli
