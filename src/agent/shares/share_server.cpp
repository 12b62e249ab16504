#include "agent/shares/share_server.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <set>

#include "agent/shares/folder.h"
#include "base/os/system.h"
#include "protocol/session/sockets.h"

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;

// This interval keeps a job from holding the agent's helper in the driver.
constexpr Duration kBetweenMeasurings = 20ms;
constexpr std::size_t kMostClients = 2 * share::kMostProcesses;

}  // namespace

struct Desk::Socket {
  Socket(net::Loop& loop, os::Fd own) : fd(std::move(own)), watch(loop, fd.get()) {}

  // Sends a message. If the client has stopped reading, the socket is shut down, and the next read drops the client.
  template <class Message>
  void send(const Message& message) const {
    if (::send(fd.get(), &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) != sizeof message)
      ::shutdown(fd.get(), SHUT_RDWR);
  }

  os::Fd fd;
  net::Watch watch;
};

struct Desk::Tenant : Socket {
  using Socket::Socket;

  std::vector<DeviceGrant> shares;
  std::set<ClientId> clients;
};

struct Desk::Client : Socket {
  using Socket::Socket;

  AttemptKey key;
};

Desk::Desk(net::Loop& loop, ListProcesses list_processes)
    : loop_(loop), list_processes_(std::move(list_processes)), tick_(loop), measure_(loop) {}

Desk::~Desk() = default;

Result<> Desk::open(const AttemptKey& key, const std::string& folder, const std::vector<DeviceGrant>& devices,
                    bool spans_nodes) {
  if (folder.empty() || tenants_.contains(key)) return {};
  const std::string path = fmt::format("{}/{}", folder, share::kSocketName);
  ::unlink(path.c_str());
  INSPAN_TRY(listener, session::listen_at(path));
  if (::chmod(path.c_str(), 0666) != 0) return os::system_failure("open up", path);
  Tenant& tenant = *(tenants_[key] = std::make_unique<Tenant>(loop_, std::move(listener)));
  tenant.shares = shares_in(devices);
  arbiter_.add_tenant(key, tenant.shares, spans_nodes);
  accept(key);
  return {};
}

void Desk::close(const AttemptKey& key) {
  const auto tenant = tenants_.extract(key);
  if (!tenant) return;
  for (const ClientId id : tenant.mapped()->clients) clients_.erase(id);
  arbiter_.remove_tenant(key);
  decide();
}

void Desk::accept(const AttemptKey& key) {
  Tenant& tenant = *tenants_.at(key);
  if (os::Fd socket = session::accept_from(tenant.fd); socket && tenant.clients.size() < kMostClients) {
    const ClientId id = *tenant.clients.insert(++last_client_).first;
    Client& client = *(clients_[id] = std::make_unique<Client>(loop_, std::move(socket)));
    client.key = key;
    client.watch.when_readable([this, id] { read(id); });
  }
  tenant.watch.when_readable([this, key] { accept(key); });
}

void Desk::read(ClientId id) {
  Client& client = *clients_.at(id);
  const std::vector<DeviceGrant>& shares = tenants_.at(client.key)->shares;
  share::Message message{};
  const ssize_t count = ::recv(client.fd.get(), &message, sizeof message, MSG_DONTWAIT);
  if (!session::must_wait(count) &&
      (count != sizeof message || !arbiter_.on_message(client.key, id, message, os::Steady::now())))
    return drop(id);
  client.watch.when_readable([this, id] { read(id); });
  if (count < 0) return;
  if (share::kind_of(message) == share::Request::Kind::turn) decide();
  if (share::kind_of(message) != share::Request::Kind::measure) return;
  const std::string& uuid = shares[std::bit_cast<share::Request>(message).share].uuid;
  const auto wait = std::chrono::ceil<Duration>(measured_at_ + kBetweenMeasurings - os::Steady::now());
  if (measuring_.empty()) measure_.set(std::max(wait, 0ms), [this] { measure(); });
  measuring_[uuid].push_back(id);
}

void Desk::drop(ClientId id) {
  const AttemptKey key = clients_.extract(id).mapped()->key;
  tenants_.at(key)->clients.erase(id);
  arbiter_.on_gone(key, id, os::Steady::now());
  decide();
}

void Desk::decide() {
  const Moment now = os::Steady::now();
  for (const Command& command : arbiter_.decide(now, os::now())) clients_.at(command.client)->send(command.order);
  const std::optional<Duration> wait = arbiter_.next_decision();
  if (!wait || (tick_at_ && *tick_at_ <= now + *wait)) return;
  tick_at_ = now + *wait;
  tick_.set(*wait, [this] {
    tick_at_.reset();
    decide();
  });
}

void Desk::measure() {
  for (auto& [uuid, askers] : measuring_) {
    list_processes_(uuid, [this, askers = std::move(askers)](const Processes& all) { tell_holdings(askers, all); });
  }
  measuring_.clear();
  measured_at_ = os::Steady::now();
}

void Desk::tell_holdings(const std::vector<ClientId>& askers, const Processes& processes) const {
  std::map<int, Bytes> held;
  for (const gpus::Process& process : processes) held[process.pid] = process.memory.value_or(Bytes{-1});
  for (const ClientId id : askers) {
    const auto client = clients_.find(id);
    if (client == clients_.end()) continue;
    // SO_PEERCRED gives the client's process id in the agent's namespace, which a process in a container cannot learn.
    ucred peer{};
    socklen_t size = sizeof peer;
    ::getsockopt(client->second->fd.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
    client->second->send(held.contains(peer.pid) ? held[peer.pid].value : std::int64_t{-1});
  }
}

}  // namespace inspan::shares
