#include "server/cloud/backends/boot.h"

#include <fmt/core.h>

#include "base/text/text.h"
#include "protocol/ssh/installation.h"

namespace inspan::backends {
namespace {

constexpr const char* kPowerOffAfter = "1h";

// The server's key can only listen on the tunnel's port, and can run nothing. The keep-alive makes sshd free that port
// soon after a server on a laptop has gone to sleep.
constexpr const char* kAuthorizeServerKey = R"sh(
(umask 077; mkdir -p /root/.ssh
 echo "restrict,port-forwarding,permitlisten=\"127.0.0.1:$port\",command=\"cat\" $key" >> /root/.ssh/authorized_keys)
mkdir -p /etc/ssh/sshd_config.d
echo 'ClientAliveInterval 15' > /etc/ssh/sshd_config.d/inspan.conf
if [ -d /run/systemd/system ]; then systemctl reload ssh || true; fi
)sh";

// The address echo is in Python, which every image has because cloud-init is written in it. The listener drops root's
// privileges, and ignores what it is sent.
constexpr const char* kEchoAddresses = R"sh(
setsid python3 -c '
import contextlib, os, socket, sys
listener = socket.create_server(("", int(sys.argv[1])))
os.setgroups([]); os.setgid(65534); os.setuid(65534)
while True:
    with contextlib.suppress(OSError):
        caller, (address, _) = listener.accept()
        with caller:
            caller.settimeout(0.5)
            caller.recv(4096)
            caller.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + address.encode())
' "$echo_port" < /dev/null > /dev/null 2>&1 &
)sh";

// The script's retries take up to half an hour in all. A volume is formatted only if blkid finds nothing at all on it.
constexpr const char* kShellFunctions = R"sh(
tries=0
patiently() { until "$@"; do [ $((tries += 1)) -lt 900 ]; sleep 2; done; }
find_device() { for device; do [ -b "$device" ] && return; done; false; }
mount_volume() {
  place=$1; shift
  patiently find_device "$@"
  found=0; blkid -p "$device" || found=$?
  if [ $found = 2 ]; then mkfs.ext4 -q "$device"; fi
  mkdir -p "$place"; chmod 700 /mnt/inspan
  mount "$device" "$place"
  if [ $found = 2 ]; then chmod 1777 "$place"; fi
  echo "UUID=$(blkid -p -o value -s UUID "$device") $place auto defaults 0 0" >> /etc/fstab
}
)sh";

// `url` may list several servers, of which only the leader serves the programs.
constexpr const char* kFetchPrograms = R"sh(
fetch_program() {
  for each in $(echo "$url" | tr , ' '); do
    curl -fsS --connect-timeout 10 --speed-time 60 -H "@$folder/header" -o "$folder/bin/$1" "$each/api/v1/agent/programs/$1" && return
  done
  false
}
mkdir -p "$folder/bin"
(umask 077; echo "$token" > "$folder/token"; echo "Authorization: Bearer $token" > "$folder/header")
if [ -n "$authority" ]; then echo "$authority" > "$folder/ca.pem"; export CURL_CA_BUNDLE="$folder/ca.pem"; fi
for program in $programs; do
  patiently fetch_program "$program"
  chmod 755 "$folder/bin/$program"
done
rm "$folder/header"
unset CURL_CA_BUNDLE
)sh";

}  // namespace

std::vector<std::string> agent_arguments(const Instance& instance, const JoinConfig& join_config) {
  return {"--server", join_config.url, "--name", instance.node};
}

std::string boot_script(const Instance& instance, const JoinConfig& join_config, const BootOptions& boot) {
  using ssh::shell_assignment;
  std::string script = "#!/bin/sh\nset -e\numask 022\n";
  if (boot.powers_off) script += "trap '[ $? = 0 ] || poweroff' EXIT\n";
  const std::string folder = "/var/lib/inspan/" + instance.node;
  script += shell_assignment("node", instance.node) + shell_assignment("folder", folder) +
            shell_assignment("url", join_config.url) + shell_assignment("token", join_config.token) +
            shell_assignment("authority", join_config.authority) +
            shell_assignment("programs", joined(ssh::agent_programs(), " "));
  if (join_config.tunnel)
    script += shell_assignment("port", std::to_string(kTunnelPort)) + shell_assignment("key", join_config.public_key) +
              kAuthorizeServerKey;
  if (boot.echoes_address) script += shell_assignment("echo_port", std::to_string(kAddressEchoPort)) + kEchoAddresses;
  script += std::string(kShellFunctions) + kFetchPrograms;
  for (std::size_t volume = 0; volume < boot.devices.size(); ++volume)
    script += fmt::format("mount_volume {} {}\n", shell_line({volume_folder(instance.lease.volumes.at(volume))}),
                          shell_line(boot.devices[volume]));
  std::vector<std::string> arguments = agent_arguments(instance, join_config);
  arguments.insert(arguments.end(), boot.extra_arguments.begin(), boot.extra_arguments.end());
  if (boot.powers_off) arguments.insert(arguments.end(), {"--power-off-after", kPowerOffAfter});
  return script + ssh::service_script(folder, arguments);
}

}  // namespace inspan::backends
