#include "protocol/ssh/installation.h"

#include <sys/utsname.h>

#include <algorithm>
#include <map>
#include <sstream>

#include "base/os/digest.h"
#include "base/os/process.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::ssh {
namespace {

// The work folder has the same path on every node, as mpirun expects.
const std::vector<std::string> kCommonWorkDir{"--work-dir", "/var/lib/inspan-work"};

constexpr const char* kInspect = R"sh(
folder=/var/lib/inspan/$node
if [ "$(id -u)" = 0 ]; then echo rights=root
elif sudo -n true 2>/dev/null; then echo rights=sudo
else folder=$HOME/.local/state/inspan/$node
fi
echo "folder=$folder"
echo "system=$(uname -s) $(uname -m)"
echo "libc=$(getconf GNU_LIBC_VERSION 2>/dev/null)"
echo "programs=$(cat "$folder/programs.sha256" 2>/dev/null)"
echo "arguments=$(cat "$folder/arguments.sha256" 2>/dev/null)"
)sh";

constexpr const char* kStop = R"sh(
unit=/etc/systemd/system/inspan-agent-$node.service
if [ -e "$unit" ] && [ "$(id -u)" = 0 ]; then
  systemctl disable --quiet --now "inspan-agent-$node"
elif pid=$(cat "$folder/pid" 2>/dev/null); then
  # The id may be another process's by now.
  ours() { grep -qsaF "$folder/run" "/proc/$pid/cmdline"; }
  if ours; then kill "$pid"; fi
  tries=0
  while ours && [ $((tries += 1)) -lt 300 ]; do sleep 0.1; done
fi
)sh";

// The shell stays alive to restart the agent. On cgroup v2 its presence also makes the agent put jobs beside the
// service's cgroup and not below it, where they would keep systemd from restarting the service.
constexpr const char* kRunner = R"sh(
echo $$ > "$folder/pid"
trap 'kill $! 2>/dev/null; wait; exit' TERM
while :; do
  "$folder/bin/inspan-agent" --parent $$ --token-file "$folder/token" --data-dir "$folder/data" "$@" &
  wait $!
  sleep 5 &
  wait $!
done
)sh";

constexpr const char* kStart = R"sh(
unit=/etc/systemd/system/inspan-agent-$node.service
if [ -d /run/systemd/system ] && [ "$(id -u)" = 0 ]; then
  cat > "$unit" <<UNIT
[Unit]
Description=inspan agent
After=network-online.target docker.service
Wants=network-online.target

[Service]
ExecStart=/bin/sh $folder/run
Restart=always
KillMode=process
OOMPolicy=continue
TasksMax=infinity
LimitMEMLOCK=infinity

[Install]
WantedBy=multi-user.target
UNIT
  systemctl daemon-reload
  systemctl enable --quiet --now "inspan-agent-$node"
else
  setsid sh "$folder/run" </dev/null >>"$folder/agent.log" 2>&1 &
fi
)sh";

std::string digest_of(const std::vector<std::string>& arguments) {
  return os::sha256_hex(shell_line(arguments));
}

Result<> check_system(const std::string& system, const std::string& libc) {
  utsname own{};
  ::uname(&own);
  if (const std::string ours = fmt::format("Linux {}", own.machine); system != ours) {
    return fail(ErrorKind::failed, "it is {}, and these programs are for {}", printable(system), ours);
  }
  std::pair<int, int> version;
  std::string name;
  char dot = 0;
  std::istringstream(libc) >> name >> version.first >> dot >> version.second;
  if (version >= std::pair(2, 35)) return {};
  return fail(ErrorKind::failed, "it has {}, and the agent needs glibc 2.35 or later",
              libc.empty() ? "no glibc" : printable(libc));
}

}  // namespace

std::vector<std::string> agent_programs() {
  return {"inspan-agent", "inspan-supervisor", "inspan-init", "inspan-rsh", "libinspan-share.so"};
}

std::string shell_assignment(std::string_view name, const std::string& value) {
  return fmt::format("{}={}\n", name, shell_line({value}));
}

std::string service_script(const std::string& folder, const std::vector<std::string>& arguments) {
  const std::string runner = shell_assignment("folder", folder) + "set -- " + shell_line(arguments) + " " +
                             shell_line(kCommonWorkDir) + kRunner;
  return shell_assignment("runner", runner) + "printf '%s\\n' \"$runner\" > \"$folder/run\"" + kStart;
}

Result<std::string> digest_of_programs() {
  std::string digests;
  for (const std::string& name : agent_programs()) {
    INSPAN_TRY(bytes, os::read_file(os::sibling_program(name), kGigabyte));
    digests += os::sha256_hex(bytes);
  }
  return os::sha256_hex(digests);
}

Result<Installation> Installation::inspect(Remote remote, const std::string& node) {
  INSPAN_TRY(answer, remote.run_script(shell_assignment("node", node) + kInspect, false));
  std::map<std::string, std::string> facts;
  std::istringstream lines(answer);
  for (std::string line; std::getline(lines, line);)
    facts[line.substr(0, line.find('='))] = line.substr(line.find('=') + 1);
  if (!facts["folder"].starts_with('/')) return fail(ErrorKind::failed, "its shell did not run our script");
  INSPAN_CHECK(check_system(facts["system"], facts["libc"]));
  Installation found;
  found.remote_ = std::move(remote);
  found.node_ = node;
  found.folder_ = facts["folder"];
  found.as_root_ = facts.contains("rights");
  found.needs_sudo_ = facts["rights"] == "sudo";
  found.programs_ = facts["programs"];
  found.arguments_ = facts["arguments"];
  return found;
}

bool Installation::has_arguments(const std::vector<std::string>& arguments) const {
  return arguments_ == digest_of(arguments);
}

Result<> Installation::run(const std::string& script) const {
  const std::string whole =
      "set -e\numask 022\n" + shell_assignment("node", node_) + shell_assignment("folder", folder_) + script;
  return remote_.run_script(whole, needs_sudo_).map([](const std::string& /*unused*/) {});
}

Result<> Installation::copy_programs(const std::string& digest) const {
  // Each program is renamed into place, so that a running one is not disturbed. The arguments' digest is removed, so
  // that an agent that is not restarted now will be restarted next time.
  const std::string script =
      R"(set -e; umask 022; mkdir -p "$1/bin" "$1/new"; cd "$1"; rm -f arguments.sha256; tar -xof - -C new; )"
      R"(mv new/* bin; rmdir new; echo "$2" > programs.sha256)";
  std::vector<std::string> command{"sh", "-c", script, "sh", folder_, digest};
  if (needs_sudo_) command.insert(command.begin(), {"sudo", "-n"});
  std::vector<std::string> pack{"tar", "-cf", "-", "-C", os::sibling_program("")};
  std::ranges::move(agent_programs(), std::back_inserter(pack));
  INSPAN_TRY(pipe, os::make_pipe());
  INSPAN_TRY(packer, os::spawn({.argv = pack, .descriptors = {-1, pipe.write.get(), -1}}));
  pipe.write.close();
  const Result<std::string> copied = remote_.run(command, pipe.read.get());
  pipe.read.close();
  if (os::wait_for(packer) != 0 && copied) return fail(ErrorKind::failed, "tar could not read our programs");
  return copied.map([](const std::string& /*unused*/) {});
}

Result<> Installation::start(const std::vector<std::string>& arguments, const std::string& join_token) const {
  std::vector<std::string> all = arguments;
  if (as_root_) all.insert(all.end(), kCommonWorkDir.begin(), kCommonWorkDir.end());
  const std::string words = shell_line(all);
  const std::string runner = shell_assignment("folder", folder_) + "set -- " + words + kRunner;
  // If the new settings are refused, the old agent comes back.
  return run(shell_assignment("token", join_token) + shell_assignment("runner", runner) + kStop +
             fmt::format(R"sh(
(umask 077; echo "$token" > "$folder/token.new")
if "$folder/bin/inspan-agent" --join-only --token-file "$folder/token.new" --data-dir "$folder/data" {} </dev/null; then
  mv "$folder/token.new" "$folder/token"
  printf '%s\n' "$runner" > "$folder/run"
  echo {} > "$folder/arguments.sha256"
else
  refused=1
  rm "$folder/token.new"
  [ -e "$folder/run" ] || exit 1
fi
)sh",
                         words, digest_of(arguments)) +
             kStart + "exit \"${refused:-0}\"\n");
}

Result<> Installation::remove() const {
  return run(std::string(kStop) + R"sh(
if [ -e "$unit" ] && [ "$(id -u)" = 0 ]; then rm "$unit"; systemctl daemon-reload; fi
cd "$folder" 2>/dev/null || exit 0
rm -rf bin new data run pid token agent.log programs.sha256 arguments.sha256
# What is left is jobs' working folders.
rmdir "$folder/data-work" 2>/dev/null || true
rmdir "$folder" 2>/dev/null || true
)sh");
}

}  // namespace inspan::ssh
