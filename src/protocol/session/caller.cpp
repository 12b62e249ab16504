#include "protocol/session/caller.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>

#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/session/pump.h"

namespace inspan::session {
namespace {

std::string terminal_size() {
  winsize window{.ws_row = 24, .ws_col = 80};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0) ::ioctl(STDIN_FILENO, TIOCGWINSZ, &window);
  return number((static_cast<std::uint32_t>(window.ws_row) << 16) | window.ws_col);
}

}  // namespace

Result<std::optional<int>> call(os::Fd socket, const CallOptions& options) {
  Pump pump(std::move(socket));
  if (options.recorded) pump.send(Kind::exit, "");
  if (options.terminal) pump.send(Kind::terminal, terminal_size() + os::variable("TERM").value_or("dumb"));
  pump.send(Kind::command, pack_arguments(options.argv));
  options.input ? pump.read_from(Kind::input, STDIN_FILENO) : pump.send(Kind::input, "");
  pump.write_to(Kind::output, STDOUT_FILENO);
  pump.write_to(Kind::errors, STDERR_FILENO);

  std::optional<int> code;
  while ((!code && pump.connected()) || pump.has_unwritten()) {
    for (const Frame& each : pump.step(options.resized)) {
      if (each.kind == Kind::failure) return fail(ErrorKind::failed, "{}", printable(each.bytes.substr(0, 1000)));
      if (each.kind == Kind::exit) code = static_cast<std::uint8_t>(number_in(each.bytes));
    }
    if (pump.write_error() == EPIPE) return 128 + SIGPIPE;
    if (pump.write_error()) {
      errno = *pump.write_error();
      return os::system_failure("write", "the command's output");
    }
    if (char byte = 0; options.resized >= 0 && ::read(options.resized, &byte, 1) > 0) {
      pump.send(Kind::resize, terminal_size());
    }
  }
  return code;
}

}  // namespace inspan::session
