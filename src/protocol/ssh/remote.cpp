#include "protocol/ssh/remote.h"

#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/os/process.h"
#include "base/text/text.h"

namespace inspan::ssh {
namespace {

using Words = std::vector<std::string>;

// Returns the ssh command for a login, without the host. It never prompts, since many run at once. A new host is
// trusted on first use, and a host whose key has changed is refused.
Words ssh_to(const SshLogin& login) {
  Words words{"ssh",
              "-T",
              "-oBatchMode=yes",
              "-oStrictHostKeyChecking=accept-new",
              "-oConnectTimeout=20",
              "-oServerAliveInterval=15",
              "-oLogLevel=ERROR"};
  if (login.port) words.insert(words.end(), {"-p", std::to_string(*login.port)});
  if (login.user) words.insert(words.end(), {"-l", *login.user});
  if (login.identity_file) words.insert(words.end(), {"-oIdentitiesOnly=yes", "-i", *login.identity_file});
  return words;
}

std::string contents(const os::Fd& file) {
  return os::read_at(file, "ssh's output", 0, kMegabyte.value).value_or("");
}

std::string cause_in(const std::string& errors) {
  Words lines;
  boost::split(lines, errors, [](char letter) { return letter == '\n'; });
  std::string last;
  for (const std::string& line : lines) {
    // After a jump host has said what is wrong, ssh adds only that the connection closed.
    const bool echo =
        !last.empty() && (line.starts_with("kex_exchange") || line.starts_with("Connection closed by UNKNOWN") ||
                          line.starts_with("stdio forwarding failed"));
    if (!echo && !boost::trim_copy(line).empty()) last = boost::trim_copy(line);
  }
  return printable(last.starts_with("inspan: ") ? last.substr(8) : last);
}

}  // namespace

Result<std::string> Remote::run(const Words& command, int input) const {
  Words argv = ssh_to(login);
  if (proxy_jump) {
    // ProxyCommand is used because -J would pass on neither the key nor the options.
    const std::string jump = boost::replace_all_copy(shell_line(ssh_to(*proxy_jump)), "%", "%%");
    argv.push_back(fmt::format("-oProxyCommand={} -W '[%h]:%p' -- {}", jump, shell_line({proxy_jump->hostname})));
  }
  argv.insert(argv.end(), {"--", login.hostname, shell_line(command)});
  INSPAN_TRY(output, os::memory_file(""));
  INSPAN_TRY(errors, os::memory_file(""));
  INSPAN_TRY(pid, os::spawn({.argv = argv, .descriptors = {input, output.get(), errors.get()}}));
  const int code = os::wait_for(pid);
  if (code == 0) return contents(output);
  const std::string cause = cause_in(contents(errors));
  return fail(ErrorKind::failed, "{}", cause.empty() ? fmt::format("ssh exited with code {}", code) : cause);
}

Result<std::string> Remote::run_script(const std::string& script, bool with_sudo) const {
  INSPAN_TRY(input, os::memory_file(script));
  return run(with_sudo ? Words{"sudo", "-n", "sh", "-s"} : Words{"sh", "-s"}, input.get());
}

}  // namespace inspan::ssh
