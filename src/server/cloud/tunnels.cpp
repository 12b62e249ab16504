#include "server/cloud/tunnels.h"

#include <optional>
#include <utility>

#include <boost/algorithm/string/trim.hpp>

#include "base/net/address.h"
#include "base/os/log.h"
#include "base/os/process.h"
#include "base/os/program.h"
#include "base/os/scoped_process.h"
#include "base/text/text.h"
#include "server/cloud/backends/backend.h"

namespace inspan::server {
namespace {

std::string key_path(const std::string& folder) {
  return folder + "/ssh-key";
}

}  // namespace

Result<std::string> ensure_ssh_key(const std::string& folder) {
  if (!os::exists(key_path(folder))) {
    INSPAN_TRY(ran,
               os::run_program({"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "inspan", "-f", key_path(folder)},
                               "", std::chrono::minutes(1), {}));
    if (ran.code != 0) return fail(ErrorKind::failed, "ssh-keygen failed: {}", ran.error_text);
  }
  return os::read_file(key_path(folder) + ".pub").map([](const std::string& key) { return boost::trim_copy(key); });
}

struct Tunnels::Tunnel {
  Tunnel(net::Loop& loop, std::string id, std::string host)
      : instance(std::move(id)), address(std::move(host)), retry(loop) {}

  void end() {
    watch.reset();
    ssh.reset();
  }

  std::string instance;
  std::string address;
  std::optional<os::ScopedProcess> ssh;
  os::Fd input;  // The input is held open, since the other end runs `cat`.
  os::Fd errors;
  std::string last_error;
  std::optional<net::FdWatcher> watch;
  net::Timer retry;
};

Tunnels::Tunnels(net::Loop& loop, std::string folder, int port, std::function<void(const std::string&)> on_failure)
    : loop_(loop), folder_(std::move(folder)), port_(port), on_failure_(std::move(on_failure)) {}

Tunnels::~Tunnels() = default;

void Tunnels::close_all() {
  tunnels_.clear();
}

void Tunnels::set(const std::string& instance, const std::string& address) {
  if (tunnels_.contains(instance) && tunnels_.at(instance)->address == address) return;
  tunnels_.erase(instance);
  if (net::is_ip_address(address)) dial(*(tunnels_[instance] = std::make_unique<Tunnel>(loop_, instance, address)));
}

void Tunnels::dial(Tunnel& tunnel) {
  const auto again = [this, &tunnel](const std::string& error_text) {
    if (std::exchange(tunnel.last_error, error_text) != error_text)
      log::info("no tunnel to {} yet: {}", tunnel.address, printable(error_text));
    tunnel.retry.set(std::chrono::seconds(2), [this, &tunnel] { dial(tunnel); });
  };
  const Result<> started = [&]() -> Result<> {
    INSPAN_TRY(input, os::make_pipe());
    INSPAN_TRY(errors, os::memory_file(""));
    INSPAN_TRY(ssh, os::ScopedProcess::start({"ssh",
                                              "-T",
                                              "-F/dev/null",
                                              "-oBatchMode=yes",
                                              "-oStrictHostKeyChecking=no",
                                              "-oUserKnownHostsFile=/dev/null",
                                              "-oIdentitiesOnly=yes",
                                              "-oIdentityAgent=none",
                                              "-oConnectTimeout=10",
                                              "-oServerAliveInterval=10",
                                              "-oExitOnForwardFailure=yes",
                                              "-oLogLevel=ERROR",
                                              "-i",
                                              key_path(folder_),
                                              "-R",
                                              fmt::format("127.0.0.1:{}:127.0.0.1:{}", backends::kTunnelPort, port_),
                                              "-l",
                                              "root",
                                              "--",
                                              tunnel.address,
                                              "cat"},
                                             {input.read.get(), -1, errors.get()}));
    tunnel.ssh.emplace(std::move(ssh));
    tunnel.input = std::move(input.write);
    tunnel.errors = std::move(errors);
    return {};
  }();
  if (!started) return again(started.error().message);
  tunnel.watch.emplace(loop_, tunnel.ssh->ended()).when_readable([this, &tunnel, again] {
    again(boost::trim_copy(os::read_at(tunnel.errors, "its errors", 0, 500).value_or("")));
    on_failure_(tunnel.instance);
    tunnel.end();
  });
}

}  // namespace inspan::server
