#include "agent/supervisor/inherited_variables.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <string_view>

#include "base/os/file.h"
#include "protocol/bundle/manifest.h"

namespace inspan::supervisor {
namespace {

using Variables = std::map<std::string, std::string>;

bool is_reachable(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0;
}

// Returns whether the job's account owns the path. A job must not use what a login session made for another account,
// even where it could.
bool is_own(const std::string& path) {
  struct stat status{};
  return ::stat(path.c_str(), &status) == 0 && status.st_uid == ::geteuid();
}

bool can_write_in(const std::string& folder) {
  std::string trial = folder + "/.inspan-XXXXXX";
  const os::Fd file(folder.empty() ? -1 : ::mkostemp(trial.data(), O_CLOEXEC));
  return file && ::unlink(trial.c_str()) == 0;
}

std::string value_in(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

// Accepts a path that exists, and any value that is not an absolute path, such as a program's name to look up in PATH.
bool names_path(const std::string& value, const Variables& /*all*/) {
  return !value.starts_with('/') || is_reachable(value);
}

bool names_own_path(const std::string& value, const Variables& /*all*/) {
  return is_own(value);
}

bool names_display(const std::string& value, const Variables& all) {
  // ssh forwards a display to a port of the machine on which it also made the caller's terminal.
  if (value.starts_with("localhost:")) return is_own(value_in(all, "SSH_TTY"));
  if (value.starts_with('/')) return is_reachable(value);
  if (!value.starts_with(':')) return true;
  return is_reachable("/tmp/.X11-unix/X" + value.substr(1, value.find('.') - 1));
}

bool names_wayland_display(const std::string& value, const Variables& all) {
  return is_own(value.starts_with('/') ? value : value_in(all, "XDG_RUNTIME_DIR") + "/" + value);
}

bool names_bus(const std::string& value, const Variables& /*all*/) {
  constexpr std::string_view kStart = "unix:path=";
  return value.starts_with(kStart) && is_own(value.substr(kStart.size(), value.find_first_of(",;") - kStart.size()));
}

// Accepts any Kerberos cache that the kernel or a daemon keeps, since the account finds such a cache on any machine.
bool names_ticket_cache(const std::string& value, const Variables& /*all*/) {
  const bool is_path = value.starts_with('/') || value.starts_with("FILE:") || value.starts_with("DIR:");
  return !is_path || is_own(value.substr(std::min(value.find('/'), value.size())));
}

// The check for one variable. If the check fails, the variable's `companions` are removed with it.
struct Rule {
  const char* name = nullptr;
  bool (*is_valid)(const std::string& value, const Variables& all) = nullptr;
  const char* consequence = nullptr;  // The end of the notice, or null if programs do as well without the variable.
  std::vector<const char*> companions;
};

std::vector<Rule> rules() {
  constexpr const char* kOwnPrograms = "the job runs the node's own programs instead";
  constexpr const char* kOwnCertificates = "the job trusts the node's certificates instead";
  return {{"HOME", names_path},
          {"SHELL", names_path},
          {"XDG_RUNTIME_DIR", names_own_path},
          {"SSH_AUTH_SOCK", names_own_path, nullptr, {"SSH_AGENT_PID"}},
          {"SSH_ASKPASS", names_path},
          {"GIT_ASKPASS", names_path},
          {"DISPLAY", names_display, nullptr, {"XAUTHORITY"}},
          {"XAUTHORITY", names_path},
          {"WAYLAND_DISPLAY", names_wayland_display},
          {"DBUS_SESSION_BUS_ADDRESS", names_bus, nullptr, {"DBUS_SESSION_BUS_PID", "DBUS_SESSION_BUS_WINDOWID"}},
          {"KRB5CCNAME", names_ticket_cache, "the job does not have those Kerberos tickets"},
          {"VIRTUAL_ENV", names_path, kOwnPrograms, {"VIRTUAL_ENV_PROMPT"}},
          {"CONDA_PREFIX", names_path, kOwnPrograms, {"CONDA_DEFAULT_ENV", "CONDA_PROMPT_MODIFIER", "CONDA_SHLVL"}},
          {"PYTHONHOME", names_path, "Python uses its own library instead"},
          {"SSL_CERT_FILE", names_path, kOwnCertificates},
          {"REQUESTS_CA_BUNDLE", names_path, kOwnCertificates},
          {"CURL_CA_BUNDLE", names_path, kOwnCertificates}};
}

}  // namespace

void drop_invalid_variables(attempt::Job& job, std::vector<std::string>& notices) {
  Variables& variables = job.environment;
  const auto is_inherited = [&](const char* name) {
    return variables.contains(name) && std::ranges::binary_search(job.inherited, std::string_view(name));
  };
  const auto drop = [&](const char* name) {
    if (is_inherited(name)) variables.erase(name);
  };
  for (const Rule& rule : rules()) {
    if (!is_inherited(rule.name) || rule.is_valid(variables[rule.name], variables)) continue;
    if (rule.consequence != nullptr) {
      notices.push_back(fmt::format("your {} is {}, which the job cannot use on its node, so {}", rule.name,
                                    bundle::in_quotes(variables[rule.name]), rule.consequence));
    }
    drop(rule.name);
    std::ranges::for_each(rule.companions, drop);
  }
  drop("SSH_TTY");

  for (const char* name : {"TMP", "TEMP"}) {
    if (is_inherited(name) && variables[name].starts_with('/') && !can_write_in(variables[name])) drop(name);
  }
  // A relative path is relative to where the job starts, so only the job can tell whether it exists.
  if (const auto given = variables.find("TMPDIR"); given != variables.end()) {
    const std::string& path = given->second;
    if (path.starts_with('/') ? !can_write_in(path) : path.empty()) {
      if (!is_inherited("TMPDIR"))
        notices.push_back(fmt::format("the job cannot write in {}, so it has another TMPDIR", bundle::in_quotes(path)));
      variables.erase(given);
    }
  }

  std::array<char, HOST_NAME_MAX + 1> host{};
  ::gethostname(host.data(), host.size() - 1);
  if (is_inherited("HOSTNAME")) variables["HOSTNAME"] = host.data();
}

}  // namespace inspan::supervisor
