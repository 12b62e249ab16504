#include "client/ssh_host.h"

#include <filesystem>
#include <sstream>

#include <boost/algorithm/string/replace.hpp>

#include "base/os/home.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/api/login.h"
#include "term/terminal.h"

namespace inspan::client {
namespace {

bool names_host(const std::string& config, const std::string& name) {
  std::istringstream lines(config);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(boost::replace_all_copy(line, "=", " "));
    std::string word;
    if (!(words >> word) || !equals_ignore_case(word, "host")) continue;
    while (words >> word) {
      if (word == name) return true;
    }
  }
  return false;
}

// Returns the ProxyCommand. It names the context that is in use now, so a later switch of context does not affect it.
std::string proxy_command(const api::RunView& run) {
  std::vector<std::string> words{"env", "INSPAN_CONTEXT=" + api::current_context()};
  if (const auto home = os::variable("INSPAN_HOME")) words.push_back("INSPAN_HOME=" + os::absolute(*home));
  if (const auto server = os::variable("INSPAN_SERVER")) words.push_back("INSPAN_SERVER=" + *server);
  words.insert(words.end(), {os::sibling_program("inspan-sshd"), "--project", run.project, run.name});
  return boost::replace_all_copy(shell_line(words), "%", "%%");
}

}  // namespace

Result<> set_up_ssh(const api::RunView& run) {
  const std::optional<std::string> home = os::variable("HOME");
  if (!home) return fail(ErrorKind::failed, "HOME is not set, so there is no ~/.ssh/config to add {} to", run.name);
  // The name is checked since it comes from the server, and goes into a file that runs commands.
  if (run.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos ||
      printable(run.project) != run.project)
    return fail(ErrorKind::failed, "'{}' is not a valid SSH host name", printable(run.name));
  INSPAN_TRY(own, os::config_folder());
  const std::string folder = os::absolute(own + "/ssh");
  INSPAN_CHECK(os::make_folder(folder));
  INSPAN_CHECK(os::make_folder(*home + "/.ssh"));
  std::error_code ignored;
  const std::string path = std::filesystem::weakly_canonical(*home + "/.ssh/config", ignored);
  INSPAN_TRY(config, os::exists(path) ? os::read_file(path) : "");

  const bool is_taken = names_host(config, run.name);
  const std::string host = is_taken ? run.name + ".inspan" : run.name;
  INSPAN_CHECK(
      os::replace_file(fmt::format("{}/{}.conf", folder, run.name),
                       fmt::format("Host {}{}.inspan\n  ProxyCommand {}\n"
                                   "  # That program is the server, on this machine, with a new key each time.\n"
                                   "  StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n  LogLevel ERROR\n",
                                   is_taken ? "" : run.name + " ", run.name, proxy_command(run))));
  // The Include line goes at the top, since below a Host line it would apply only to that host.
  if (const std::string line = fmt::format("Include \"{}/*.conf\"\n", folder); config.find(line) == std::string::npos) {
    if (const Result<> added = os::replace_file(path, line + config); !added)
      return fail(added.error().kind, "{}; add this line to the top of that file yourself: {}", added.error().message,
                  line);
    term::note("added an Include line to the top of " + path);
  }
  term::note(fmt::format("log in with: ssh {}", host));
  if (run.environment && run.environment->link) term::note("open it in your editor: " + *run.environment->link);
  return {};
}

}  // namespace inspan::client
